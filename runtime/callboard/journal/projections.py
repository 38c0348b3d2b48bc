"""What people see of a journal: summaries, the tree of calls, and events. This does no I/O."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

from callboard_actors.execution.serialization import jsonable, text_of
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.events import (
    AttemptInfo,
    CallDescription,
    CallEvent,
    CallStatus,
    Event,
    JournalEvent,
    QuestionEvent,
    Returned,
    StatusEvent,
    TaskInfo,
    UsageDict,
)
from callboard_actors.protocol.tasks import FLOWS, NONE, STEPS, Intent, Outcome, Question, Status
from callboard_bus import Data
from callboard_bus.codec import decode, pack, unpack

from .records import Row, Transition
from .state import PAUSED, Attempt, Phase, TaskState, fold, never_live

_PREVIEW = 2000
"""Inputs and values of more than this many bytes are shortened in events and in the tree."""


class Summary(Data):
    """A top-level task, as `tasks list` shows it."""

    id: str
    target: str
    input: str
    status: Status
    reason: str = ""
    """Why it is not running."""
    started: float
    ended: float | None = None
    conversation: str = ""


def summary(root: TaskState, is_live: Callable[[TaskState], bool]) -> Summary:
    intent, (status, reason) = root.intent, root.status(is_live)
    return Summary(
        id=intent.id,
        target=_valid_text(intent.target),
        input=_valid_text(text_of(jsonable(unpack(intent.input)))[:200]),
        status=status,
        reason=_valid_text(reason[:500]),
        started=root.started,
        ended=root.ended,
        conversation=intent.job.conversation if intent.job else "",
    )


def _valid_text(text: str) -> str:
    """Escape the surrogates that a file name in another encoding leaves, which JSON cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def preview(packed: bytes) -> Any:
    """Return a packed value as JSON, or the start of its text if it is long."""
    value = unpack(packed)
    if len(packed) <= _PREVIEW:
        return jsonable(value)
    text = text_of(value)
    return f"{text[:_PREVIEW]}…" if len(text) > _PREVIEW else jsonable(value)


def keep_previews(state: TaskState) -> None:
    """Drop all of a task's large values that `tree` does not show."""

    def shortened(packed: bytes) -> bytes:
        return packed if len(packed) <= _PREVIEW else pack(preview(packed))

    state.intent = state.intent.model_copy(update={"input": shortened(state.intent.input)})
    if state.outcome and not (state.is_flow or state.intent.kind == "model"):
        value = shortened(state.outcome.value)
        state.outcome = state.outcome.model_copy(update={"value": value, "text": None})


def is_shown(intent: Intent) -> bool:
    """Return False for notes and the verdicts of hooks, which are parts of other calls."""
    return intent.kind not in ("note", "hooks")


def usage_by_task(states: Mapping[str, TaskState]) -> dict[str, Usage]:
    """Return the usage of each task that used a model, including all the tasks below it."""
    totals: dict[str, Usage] = {}
    for id, state in reversed(list(states.items())):
        if state.intent.kind == "model" and state.outcome and state.outcome.usage:
            totals[id] = state.outcome.usage
        if id in totals and (parent := state.intent.parent):
            totals[parent] = totals.get(parent, Usage()) + totals[id]
    return totals


def open_questions(top: TaskState, is_live: Callable[[TaskState], bool]) -> list[TaskState]:
    """Return the questions that wait for an answer, among `top` and the tasks below it."""
    questions = (task for task in top.family() if task.intent.kind == "question")
    waiting = (task for task in questions if task.status(is_live)[0] == "waiting")
    return sorted(waiting, key=lambda task: task.started)


def tree(
    states: Mapping[str, TaskState], is_live: Callable[[TaskState], bool], top: str
) -> TaskInfo:
    """Return the task `top` and all the tasks below it, as JSON."""
    usage = usage_by_task(states)
    nodes: dict[str, TaskInfo] = {}
    for id, state in states.items():
        intent, parent = state.intent, nodes.get(state.intent.parent)
        if id != top and not (parent and is_shown(intent)):
            continue
        status, reason = state.status(is_live)
        node: TaskInfo = {
            "id": id,
            "kind": intent.kind,
            "target": intent.target,
            "status": status,
            "node": state.node or (parent["node"] if parent and intent.kind in STEPS else ""),
            "reason": _valid_text(reason),
            "label": intent.label,
            "input": preview(intent.input),
            "started": state.started,
            "ended": state.ended,
            "attempts": [_attempt_info(attempt) for attempt in state.attempts],
            "children": [],
        }
        node.update(cast(TaskInfo, _returned(intent, state.outcome)))
        nodes[id] = node
        if intent.job and intent.job.delegate:
            node["delegate"] = intent.job.delegate
        if intent.background:
            node["background"] = True
        if id in usage:
            node["usage"] = cast(UsageDict, usage[id].model_dump())
        if parent:
            parent["children"].append(node)
    return nodes[top]


def _attempt_info(attempt: Attempt) -> AttemptInfo:
    node, started, ended, error = attempt
    return {"node": node, "started": started, "ended": ended, "error": _valid_text(error)}


def _returned(intent: Intent, outcome: Outcome | None) -> Returned:
    if outcome is None or outcome.status != "done":
        return {}
    if intent.kind in FLOWS:
        return {"answer": jsonable(unpack(outcome.value)["answer"])}
    if intent.kind == "model":
        return {"value": unpack(outcome.value)["text"]}
    return {"value": preview(outcome.value)}


def question_event(intent: Intent) -> QuestionEvent:
    question = decode(Question, intent.input)
    return {
        "type": "question",
        "task": intent.id,
        "parent": intent.parent,
        "text": question.text,
        "schema": question.json_schema,
        "options": list(question.options),
        "reason": question.reason,
        "approves": question.approves,
    }


class EventProjection:
    """Turns the rows of one tree into events, one row after another.

    Each change of a call's status gives a `status` event, also when it follows from a row about
    another call. So a client shows the statuses that it is told, and needs no rules of its own.
    """

    def __init__(self) -> None:
        self.position = 0
        """The number of the last row that was applied."""
        self._time = 0.0
        self._states: dict[str, TaskState] = {}
        """The tasks that can still change. They hold no inputs or values."""
        self._done: set[str] = set()
        self._told: dict[str, CallStatus] = {}
        self._has_limits = False

    def apply(self, row: Row) -> list[Event]:
        """Return the events that one row causes. A question is announced even if it is closed."""
        self.position, self._time = row.number, row.time
        if row.task in self._done or (row.kind == "intent" and row.task in self._states):
            return []  # A call that is withdrawn as it ends has a second intent.
        if (state := fold([row], self._states).get(row.task)) is None:
            return []
        about: JournalEvent = {"task": row.task, "time": row.time}
        events = list(self._own_events(row, state, about))
        # A call's start or end changes only the flows above it. Other rows reach below it too.
        affected = [*reversed(state.family()), *list(state.ancestry())[1:]]
        for task in affected:
            events += self._status_change(task, row.time)
        if row.kind == "intent" and state.intent.kind == "question":
            # It comes last, so that the others keep their positions if a watcher leaves it out.
            events.append({**question_event(state.intent), **about})
        self._forget_values(row, state)
        return events

    def unsupervised(self) -> list[StatusEvent]:
        """Return the events that correct the statuses of a tree that no supervisor is running.

        A supervisor that is killed writes no row, so the rows alone leave its calls `running`.
        """
        return [
            _status_event(id, self._time, now)
            for id, task in self._states.items()
            if id in self._told and (now := _status_of(task, never_live)) != self._told[id]
        ]

    def _own_events(self, row: Row, state: TaskState, about: JournalEvent) -> Iterator[Event]:
        intent, node = state.intent, row.node if state.intent.kind not in STEPS else None
        if row.kind == "outcome":
            assert state.outcome
            self._told.pop(intent.id, None)
            yield from _outcome_events(intent, state.outcome, about)
        elif row.kind == "mark":
            transition = decode(Transition, row.body)
            if transition.name == "attempt":
                node = transition.text
            elif transition.name == "unplaced":
                yield {"type": "warning", **about, "text": f"A call is waiting {transition.text}."}
            elif transition.name == "warning":
                yield {"type": "warning", **about, "text": transition.text}
            elif transition.name == "limited":
                # A resume records the limits again. A client may hold the statuses that
                # `unsupervised` gave it, so those calls are told their status again.
                for event in self.unsupervised() if self._has_limits else ():
                    del self._told[event["task"]]
                    yield from self._status_change(self._states[event["task"]], row.time)
                self._has_limits = True
        elif is_shown(intent):
            status = self._told[intent.id] = _status_of(state, _seems_live)
            yield _intent_event(state, about, status)
        if node is not None:
            self._told.pop(intent.id, None)
            yield from (event | {"node": node} for event in self._status_change(state, row.time))

    def _status_change(self, task: TaskState, time: float) -> list[StatusEvent]:
        id = task.intent.id
        if task.outcome or not is_shown(task.intent):
            return []
        if (now := _status_of(task, _seems_live)) == self._told.get(id):
            return []
        self._told[id] = now
        return [_status_event(id, time, now)]

    def _forget_values(self, row: Row, state: TaskState) -> None:
        if state.phase is Phase.DONE:
            del self._states[row.task]
            if is_shown(state.intent):
                self._done.add(row.task)
        elif row.kind == "intent" and len(state.intent.input) > _PREVIEW:
            state.intent = state.intent.model_copy(update={"input": NONE})


def _seems_live(task: TaskState) -> bool:
    """Judge from the rows alone whether a supervisor was working on a task at that time."""
    if task.phase is Phase.CANCELLING:
        return any(each.attempts and not each.attempts[-1].ended for each in task.family())
    return task.since > 0 or task.phase is Phase.UNPLACED


def _status_of(task: TaskState, is_live: Callable[[TaskState], bool]) -> CallStatus:
    status, reason = task.status(is_live)
    if reason == PAUSED:
        return {"status": status, "reason": reason, "paused": True}
    return {"status": status, "reason": reason} if reason else {"status": status}


def _status_event(id: str, time: float, status: CallStatus) -> StatusEvent:
    return cast(StatusEvent, {"type": "status", "task": id, "time": time, **status})


def _intent_event(state: TaskState, about: JournalEvent, status: CallStatus) -> Event:
    intent = state.intent
    call: CallDescription = {
        "kind": intent.kind,
        "target": intent.target,
        "input": preview(intent.input),
    }
    if not intent.parent:
        return {"type": "started", **about, **call, **status}
    place = {"parent": intent.parent, "label": intent.label}
    event = cast(CallEvent, {"type": "call", **about, **place, **call, **status})
    if intent.kind in STEPS and state.parent:
        event["node"] = state.parent.node
    return event


def _outcome_events(intent: Intent, outcome: Outcome, about: JournalEvent) -> Iterator[Event]:
    if is_shown(intent):
        error, returned = _valid_text(outcome.error), _returned(intent, outcome)
        yield {"type": "finished", **about, "status": outcome.status, "error": error, **returned}
    elif outcome.status == "done":
        about["task"] = intent.parent
        if intent.kind == "hooks":
            for text in unpack(outcome.value)["warnings"]:
                yield {"type": "warning", **about, "text": text}
        elif intent.target in ("event", "view", "surface"):
            data = jsonable(unpack(outcome.value))
            yield cast(Event, {"type": intent.target, **about, "data": data})
