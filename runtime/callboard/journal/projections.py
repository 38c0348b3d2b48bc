"""A journal as people see it: each task's status, the tree, and the events. No I/O."""

from collections.abc import Container, Mapping
from typing import Any, cast

from callboard_actors.execution.serialization import jsonable, text_of
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.events import (
    CallDescription,
    Event,
    JournalEvent,
    QuestionEvent,
    Returned,
    StatusEvent,
    TaskInfo,
    UsageDict,
)
from callboard_actors.protocol.tasks import FLOWS, STEPS, Intent, Outcome, Question, Status
from callboard_bus import Data
from callboard_bus.codec import decode, unpack

from .records import Row, State, Transition

STOPPED = "it was stopped"
"""Why a task is waiting, when it waits to be resumed."""

_PREVIEW = 2000
"""Inputs and values longer than this many bytes are shortened in events and in the tree."""


class Summary(Data):
    """A task that a person started, as `tasks list` shows it."""

    id: str
    target: str
    input: str
    status: Status
    reason: str = ""
    """Why it is not running."""
    started: float
    ended: float | None = None
    conversation: str = ""


def preview(packed: bytes) -> Any:
    value = unpack(packed)
    if len(packed) <= _PREVIEW:
        return jsonable(value)
    text = text_of(value)
    return f"{text[:_PREVIEW]}…" if len(text) > _PREVIEW else jsonable(value)


def is_shown(intent: Intent) -> bool:
    """Notes and hooks' verdicts are how a call is recorded, rather than calls themselves."""
    return intent.kind not in ("note", "hooks")


def usage_by_task(states: Mapping[str, State]) -> dict[str, Usage]:
    """What each task that used a model has used, with all below it."""
    totals: dict[str, Usage] = {}
    for id, state in reversed(list(states.items())):
        if state.intent.kind == "model" and state.outcome and state.outcome.usage:
            totals[id] = state.outcome.usage
        if id in totals and (parent := state.intent.parent):
            totals[parent] = totals.get(parent, Usage()) + totals[id]
    return totals


def statuses(states: Mapping[str, State], live: Container[str]) -> dict[str, tuple[Status, str]]:
    """Each task's status, and why it is not running. `live` has those that are being worked on."""
    found: dict[str, tuple[Status, str]] = {}
    abandoned: set[str] = set()
    stopped: set[str] = set()
    for id, state in states.items():
        parent = states.get(state.intent.parent)
        if parent and (parent.intent.id in abandoned or _is_final(parent.outcome)):
            abandoned.add(id)
        if state.stopped or (state.intent.parent in stopped and not state.intent.background):
            stopped.add(id)
        if state.outcome:
            found[id] = state.outcome.status, state.outcome.error
        elif id in abandoned or (state.cancelling and id not in live):
            found[id] = "cancelled", "its parent ended" if id in abandoned else ""
        elif state.cancelling or (parent and found[parent.intent.id][0] == "cancelling"):
            found[id] = "cancelling", ""
        elif state.intent.kind == "question":
            found[id] = "waiting", "for an answer"
        elif id in stopped and state.intent.kind in FLOWS:
            found[id] = "waiting", STOPPED
        elif state.unplaced and id in live:
            found[id] = "waiting", state.unplaced
        else:
            found[id] = ("running", "") if id in live else ("pending", "it was interrupted")
    _wait_with_children(states, found)
    return found


def _is_final(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.status != "failed"


def _wait_with_children(states: Mapping[str, State], found: dict[str, tuple[Status, str]]) -> None:
    """A flow is waiting if all its unfinished children are."""
    waits: dict[str, str] = {}
    for id in reversed(list(states)):
        if waits.get(id) and found[id][0] in ("running", "pending"):
            found[id] = "waiting", waits[id]
        if found[id][0] in ("running", "pending", "waiting"):
            parent = states[id].intent.parent
            status, why = found[id]
            why = why if why.startswith("for ") else "for an answer"
            waits[parent] = waits.get(parent, why) if status == "waiting" else ""


def tree(states: Mapping[str, State], live: Container[str], top: str) -> TaskInfo:
    """`top` and all below it, as JSON."""
    found, usage = statuses(states, live), usage_by_task(states)
    nodes: dict[str, TaskInfo] = {}
    for id, state in states.items():
        intent, parent = state.intent, nodes.get(state.intent.parent)
        if id != top and not (parent and is_shown(intent)):
            continue
        node: TaskInfo = {
            "id": id,
            "kind": intent.kind,
            "target": intent.target,
            "status": found[id][0],
            "node": parent["node"] if parent and intent.kind in STEPS else state.node,
            "reason": found[id][1],
            "label": intent.label,
            "input": preview(intent.input),
            "started": state.started,
            "ended": state.ended,
            "children": [],
        }
        node.update(cast(TaskInfo, _what_came_of(intent, state.outcome)))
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


def _what_came_of(intent: Intent, outcome: Outcome | None) -> Returned:
    if outcome is None or outcome.status != "done":
        return {}
    if intent.kind in FLOWS:
        return {"answer": jsonable(unpack(outcome.value)["answer"])}
    if intent.kind == "model":
        return {"value": unpack(outcome.value)["text"]}
    return {"value": preview(outcome.value)}


def summary(root: State, status: Status = "running", reason: str = "") -> Summary:
    """`status` and `reason` hold for a task that has no outcome."""
    intent = root.intent
    if root.outcome:
        status, reason = root.outcome.status, root.outcome.error
    return Summary(
        id=intent.id,
        target=intent.target,
        input=text_of(jsonable(unpack(intent.input)))[:200],
        status=status,
        reason=reason[:500],
        started=root.started,
        ended=root.ended,
        conversation=intent.job.conversation if intent.job else "",
    )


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


def events(row: Row, intent: Intent, unanswered: bool) -> list[Event]:
    """What one row about the task `intent` tells a watcher."""
    about: JournalEvent = {"task": row.task, "time": row.time}
    if row.kind == "mark":
        return _mark_events(decode(Transition, row.body), about)
    if row.kind == "outcome":
        return _outcome_events(intent, decode(Outcome, row.body), about)
    if not is_shown(intent):
        return []
    call: CallDescription = {
        "kind": intent.kind,
        "target": intent.target,
        "input": preview(intent.input),
    }
    if not intent.parent:
        return [{"type": "started", **about, **call}]
    found: list[Event] = [
        {"type": "call", **about, "parent": intent.parent, **call, "label": intent.label}
    ]
    if unanswered:
        found.append({**question_event(intent), **about})
    return found


def _mark_events(mark: Transition, about: JournalEvent) -> list[Event]:
    def status_event(status: Status) -> StatusEvent:
        return {"type": "status", "task": about["task"], "time": about["time"], "status": status}

    match mark.name:
        case "attempt":
            return [status_event("running") | {"node": mark.text}]
        case "unplaced":
            return [
                status_event("waiting") | {"reason": mark.text},
                {"type": "warning", **about, "text": f"A call is waiting {mark.text}."},
            ]
        case "warning":
            return [{"type": "warning", **about, "text": mark.text}]
    status = _STATUS_AFTER.get(mark.name)
    return [status_event(status)] if status else []


_STATUS_AFTER: dict[str, Status] = {
    "cancelling": "cancelling",
    "withdrawn": "cancelling",
    "dropped": "cancelling",
    "restored": "pending",
    "stopped": "waiting",
    "interrupted": "pending",
    "resumed": "pending",
    "retried": "pending",
}


def _outcome_events(intent: Intent, outcome: Outcome, about: JournalEvent) -> list[Event]:
    if is_shown(intent):
        status, error, returned = outcome.status, outcome.error, _what_came_of(intent, outcome)
        return [{"type": "finished", **about, "status": status, "error": error, **returned}]
    about["task"] = intent.parent
    if intent.kind == "hooks" and outcome.status == "done":
        return [{"type": "warning", **about, "text": t} for t in unpack(outcome.value)["warnings"]]
    if intent.target in ("event", "view", "surface") and outcome.status == "done":
        data = jsonable(unpack(outcome.value))
        return [cast(Event, {"type": intent.target, **about, "data": data})]
    return []
