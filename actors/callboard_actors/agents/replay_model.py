"""The model `replay:TASK`, which returns the replies that an earlier run recorded.

A call's id follows from its parent's id and its own name, so each flow of a replay knows the id of
the corresponding flow in the recording: `Job.replays`. A reply is returned only if the model's
input is the same as in the recording. Tools really run, so the first result that differs ends the
replay.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from callboard_bus.codec import decode, encode, unpack

from ..execution.serialization import text_of
from ..flows.recorder import child_id
from ..flows.transcript import result_text
from ..protocol.chat import AssistantMessage, ChatMessage, ModelRequest, ToolMessage
from ..protocol.messages import GetRecording, Recording
from ..protocol.tasks import Outcome, failure

if TYPE_CHECKING:
    from ..flows.running import RunningFlow

_ID = re.compile(r"\b[0-9a-f]{10}-[0-9a-f]{20}\b")
_EXCERPT_RADIUS = 60


class ReplayModel:
    """Answers the model turns of one running flow from the recording."""

    def __init__(self, running: RunningFlow) -> None:
        self._running = running
        self._recorded: _RecordedFlow | None = None

    async def complete(self, name: str, request: ModelRequest) -> Outcome:
        """Return the recorded outcome of the turn `name`, or a failure if this run has diverged."""
        running = self._running
        if (recorded := self._recorded) is None:
            recording = await running.recorder.task_supervisor.ask(
                GetRecording(task=running.job.replays)
            )
            if recording is None:
                task = text_of(running.task)
                return _diverged(running, name, f"it made no such call with {task!r:.300}")
            if difference := next(_differences_at_start(running, recording), ""):
                return _diverged(running, name, difference)
            recorded = self._recorded = _RecordedFlow(recording)
        if difference := next(recorded.differences(request.messages), ""):
            return _diverged(running, name, difference)
        if (outcome := recorded.turns.get(child_id(running.job.replays, name))) is None:
            return _diverged(running, name, "it ended before this turn")
        if outcome.status != "done":
            return outcome
        reply = recorded.with_current_ids(decode(AssistantMessage, outcome.value), request.messages)
        if reply.text and request.on_text:
            request.on_text(reply.text)
        usage = reply.usage.model_copy(update={"cost": None})
        return Outcome(value=encode(reply.model_copy(update={"usage": usage})), usage=usage)


class _RecordedFlow:
    """The model turns and tool results of one flow in the recording."""

    def __init__(self, recording: Recording) -> None:
        ended = [(part.intent, part.outcome) for part in recording.parts if part.outcome]
        self.turns = {intent.id: outcome for intent, outcome in ended if intent.kind == "model"}
        self._results = {
            intent.part.removeprefix("tool:"): (intent.target, result_text(intent, outcome))
            for intent, outcome in ended
            if intent.part.startswith("tool:")
        }

    def differences(self, messages: Sequence[ChatMessage]) -> Iterator[str]:
        """Yield the differences in the tool results that the model has not read yet."""
        unread = takewhile(lambda each: type(each) is not AssistantMessage, reversed(messages))
        for message in reversed(list(unread)):
            if type(message) is ToolMessage and message.call_id in self._results:
                tool, text = self._results[message.call_id]
                yield from _compare(f"the result of {tool}", text, message.text)

    def with_current_ids(
        self, reply: AssistantMessage, messages: Sequence[ChatMessage]
    ) -> AssistantMessage:
        """Return `reply` with the recorded task ids replaced by those of this run."""
        if not _ID.search(str(reply.calls) + reply.text):
            return reply
        ids: dict[str, str] = {}
        for message in messages:
            if type(message) is ToolMessage and message.call_id in self._results:
                old = _ID.findall(self._results[message.call_id][1])
                ids.update(zip(old, _ID.findall(message.text), strict=False))
        text = _ID.sub(lambda found: ids.get(found[0], found[0]), reply.model_dump_json())
        return AssistantMessage.model_validate_json(text)


def _differences_at_start(running: RunningFlow, recording: Recording) -> Iterator[str]:
    intent, resolution = recording.intent, recording.resolution
    assert intent.job
    yield from _compare("the agent", resolution.agent, running.resolution.agent)
    yield from _compare("the task", text_of(unpack(intent.input)), text_of(running.task))
    yield from _compare(
        "the prompt", resolution.system_prompt(), running.resolution.system_prompt()
    )
    yield from _compare(
        "the text of instructions", intent.job.instructions, running.job.instructions
    )


def _compare(what: str, old: str, new: str) -> Iterator[str]:
    """Yield excerpts around the first difference of two texts, ignoring task ids."""
    old, new = _ID.sub("TASK", old), _ID.sub("TASK", new)
    if old != new:
        same = sum(takewhile(bool, map(str.__eq__, old, new)))
        start, end = max(same - _EXCERPT_RADIUS, 0), same + _EXCERPT_RADIUS
        before, after = (
            ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")
            for text in (old, new)
        )
        yield f"{what} was {before!r}, and is now {after!r}"


def _diverged(running: RunningFlow, name: str, difference: str) -> Outcome:
    intent = running.request.intent
    who = f"{intent.target} ({intent.label})" if intent.label else intent.target
    return failure(
        "mismatch",
        f"the replay diverges before {name} of {who}. In the recording, {difference}.",
        details={"task": intent.id, "recorded_task": running.job.replays, "turn": name},
    )
