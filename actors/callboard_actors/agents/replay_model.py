"""The model `replay:TASK`: the replies that an earlier run recorded.

A call's id follows from its parent's id and its own name, so each flow of a replay knows the id of
its twin in the recording: `Job.replays`. A reply is given only if the model would have been told
the same as then. Tools run for real, and so the first result that differs ends the replay.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from callboard_bus.codec import decode, encode, unpack

from ..execution.serialization import text_of
from ..flows.recorder import Recorder, child_id
from ..flows.transcript import result_text
from ..protocol.chat import AssistantMessage, ChatMessage, ModelRequest, ToolMessage
from ..protocol.messages import GetRecording, Recording
from ..protocol.tasks import Outcome, failure

if TYPE_CHECKING:
    from ..flows.context import Context

_ID = re.compile(r"\b[0-9a-f]{10}-[0-9a-f]{20}\b")
_AROUND = 60

_twins: WeakKeyDictionary[Recorder, _Twin] = WeakKeyDictionary()


async def recorded_turn(ctx: Context, name: str, request: ModelRequest) -> Outcome:
    """The outcome of the model's turn `name` in the recording, or how this run has diverged."""
    if (twin := _twins.get(ctx.attempt)) is None:
        recording = await ctx.attempt.task_supervisor.ask(GetRecording(task=ctx.job.replays))
        if recording is None:
            return _diverged(ctx, name, f"it made no such call with {text_of(ctx.task)!r:.300}")
        if difference := next(_differences_at_start(ctx, recording), ""):
            return _diverged(ctx, name, difference)
        twin = _twins[ctx.attempt] = _Twin(recording)
    if difference := next(twin.differences(request.messages), ""):
        return _diverged(ctx, name, difference)
    if (outcome := twin.turns.get(child_id(ctx.job.replays, name))) is None:
        return _diverged(ctx, name, "it ended before this turn")
    if outcome.status != "done":
        return outcome
    reply = twin.renamed(decode(AssistantMessage, outcome.value), request.messages)
    if reply.text and request.on_text:
        request.on_text(reply.text)
    usage = reply.usage.model_copy(update={"cost": None})
    return Outcome(value=encode(reply.model_copy(update={"usage": usage})), usage=usage)


class _Twin:
    def __init__(self, recording: Recording) -> None:
        ended = [(part.intent, part.outcome) for part in recording.parts if part.outcome]
        self.turns = {intent.id: outcome for intent, outcome in ended if intent.kind == "model"}
        self._results = {
            intent.part.removeprefix("tool:"): (intent.target, result_text(intent, outcome))
            for intent, outcome in ended
            if intent.part.startswith("tool:")
        }

    def differences(self, messages: Sequence[ChatMessage]) -> Iterator[str]:
        """Those among the results that the model has yet to read."""
        unread = takewhile(lambda each: type(each) is not AssistantMessage, reversed(messages))
        for message in reversed(list(unread)):
            if type(message) is ToolMessage and message.call_id in self._results:
                tool, text = self._results[message.call_id]
                yield from _contrast(f"the result of {tool}", text, message.text)

    def renamed(self, reply: AssistantMessage, messages: Sequence[ChatMessage]) -> AssistantMessage:
        """`reply`, with the ids of this run's tasks in place of those of their twins."""
        if not _ID.search(str(reply.calls) + reply.text):
            return reply
        ids: dict[str, str] = {}
        for message in messages:
            if type(message) is ToolMessage and message.call_id in self._results:
                then = _ID.findall(self._results[message.call_id][1])
                ids.update(zip(then, _ID.findall(message.text), strict=False))
        text = _ID.sub(lambda found: ids.get(found[0], found[0]), reply.model_dump_json())
        return AssistantMessage.model_validate_json(text)


def _differences_at_start(ctx: Context, recording: Recording) -> Iterator[str]:
    intent, resolution = recording.intent, recording.resolution
    assert intent.job
    yield from _contrast("the agent", resolution.agent, ctx.resolution.agent)
    yield from _contrast("the task", text_of(unpack(intent.input)), text_of(ctx.task))
    yield from _contrast("the prompt", resolution.system_prompt(), ctx.resolution.system_prompt())
    yield from _contrast("the text of instructions", intent.job.instructions, ctx.job.instructions)


def _contrast(what: str, then: str, now: str) -> Iterator[str]:
    """The two texts around their first difference, if they differ in more than tasks' ids."""
    then, now = _ID.sub("TASK", then), _ID.sub("TASK", now)
    if then != now:
        same = sum(takewhile(bool, map(str.__eq__, then, now)))
        start, end = max(same - _AROUND, 0), same + _AROUND
        before, after = (
            "…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in (then, now)
        )
        yield f"{what} was {before!r}, and is now {after!r}"


def _diverged(ctx: Context, name: str, difference: str) -> Outcome:
    intent = ctx.run.intent
    who = f"{intent.target} ({intent.label})" if intent.label else intent.target
    return failure(
        "mismatch",
        f"the replay diverges before {name} of {who}. In the recording, {difference}.",
        details={"task": intent.id, "recorded_task": ctx.job.replays, "turn": name},
    )
