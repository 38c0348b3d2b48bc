"""Rebuilds a conversation from the records of its tasks, so that no message is stored twice."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from callboard_bus.codec import decode, pack, unpack

from ..execution.serialization import as_text, text_of, text_of_call
from ..models.history import repair
from ..protocol.chat import (
    AssistantMessage,
    ChatMessage,
    ToolMessage,
    Usage,
    UserMessage,
    images_in,
)
from ..protocol.messages import GetTurns, Turn, all_turns
from ..protocol.tasks import Intent, Outcome, Record

if TYPE_CHECKING:
    from .running import RunningFlow

MAX_SHOWN = 100_000
"""The maximum number of characters of one result that a model is shown at a time."""
SUMMARY_PART = "summary"
"""The `Intent.part` of a summary. `:` and the number of turns that it keeps follow."""
COMPACT = "callboard.compact"
"""The id of the flow that only summarises a conversation. It adds no message of its own."""
_ABRIDGED = {"abridged": True}
SUMMARY = "The conversation so far was summarised to save space. Go on from here.\n\n"


def result_text(intent: Intent, outcome: Outcome, offset: int = 0) -> str:
    """Return the text that a model reads for a call. A long text says how to read the rest."""
    text, end = text_of_call(intent, outcome), offset + MAX_SHOWN
    if len(text) <= end:
        return text[offset:]
    return (
        f"{text[offset:end]}\n[Cut at character {end:,} of {len(text):,}. For more, call "
        f'get_task_result(task="{intent.id}", offset={end}).]'
    )


def abridged(record: Record) -> Record:
    """Return the record without what no transcript reads: the job and the end of a long result."""
    intent, outcome = record.intent, record.outcome
    if outcome and intent.part.startswith("tool:") and record.size() > MAX_SHOWN:
        text, images = result_text(intent, outcome), pack(images_in(outcome.value))
        outcome = outcome.model_copy(update={"text": text, "value": images, "details": _ABRIDGED})
    intent = intent.model_copy(update={"job": None})
    return record.model_copy(update={"intent": intent, "outcome": outcome})


def message_of(intent: Intent, outcome: Outcome) -> ChatMessage | None:
    """Return the message that a child adds to its parent's conversation, or None."""
    role, _, call_id = intent.part.partition(":")
    if role == "tool":
        text = str(outcome.text) if outcome.details == _ABRIDGED else result_text(intent, outcome)
        failed, images = outcome.status != "done", images_in(outcome.value)
        return ToolMessage(call_id=call_id, text=text, is_error=failed, images=images)
    if outcome.status != "done":
        return None
    if role == "assistant":
        return decode(AssistantMessage, outcome.value)
    return UserMessage(text=text) if role == "user" and (text := as_text(outcome)) else None


def transcript(turns: Iterable[Turn], *, shortened: bool = False) -> list[ChatMessage]:
    """Return every message or, if `shortened`, only those that the model is still given.

    A message that was refused before any model saw it is left out.
    """
    messages: list[ChatMessage] = []
    for turn in turns:
        end = turn.task.outcome
        if end and end.reason == "refused" and all(p.intent.kind != "model" for p in turn.parts):
            continue
        has_messages = turn.task.intent.target != COMPACT
        if has_messages:
            messages.append(UserMessage(text=text_of(unpack(turn.task.intent.input))))
        for part in turn.parts:
            role, _, kept = part.intent.part.partition(":")
            if part.outcome is None:
                continue
            if role == SUMMARY_PART and shortened and part.outcome.status == "done":
                summary = decode(AssistantMessage, part.outcome.value).text
                messages = summarised(repair(messages), int(kept), summary)
            elif has_messages and (message := message_of(part.intent, part.outcome)):
                messages.append(message)
        if has_messages and end and end.status == "done":
            answer = text_of(unpack(end.value)["answer"])  # A hook may have revised the model's.
            last = messages.pop() if type(messages[-1]) is AssistantMessage else AssistantMessage()
            messages.append(last.model_copy(update={"text": answer}))
    return repair(messages)


def as_dict(message: ChatMessage) -> dict[str, Any]:
    """Return a message in the form that programs and hooks receive."""
    if isinstance(message, UserMessage):
        return {"role": "user", "content": message.text}
    if isinstance(message, AssistantMessage):
        calls = [call.model_dump(exclude={"problem"}) for call in message.calls]
        return {"role": "assistant", "content": message.text} | ({"calls": calls} if calls else {})
    about = {"call_id": message.call_id, "is_error": message.is_error}
    return {"role": "tool", "content": message.text, **about}


async def earlier_messages(running: RunningFlow) -> list[ChatMessage]:
    """Return the conversation before this task: its latest summary and all later messages."""
    if not running.job.conversation:
        return []
    history = GetTurns(conversation=running.job.conversation, before=running.id)
    return transcript(
        await all_turns(running.recorder.task_supervisor.ask, history), shortened=True
    )


def split(messages: Sequence[ChatMessage], kept: int) -> int:
    """Return the index at which the last `kept` turns start, with the user messages before them."""
    ends = turn_ends(messages)
    return ends[-1 - kept] if kept < len(ends) else 0


def summarised(messages: Sequence[ChatMessage], kept: int, summary: str) -> list[ChatMessage]:
    """Replace all but the last `kept` turns with `summary`. A blank summary replaces nothing."""
    if not summary.strip():
        return list(messages)
    uncounted = {"usage": Usage(calls=1)}  # The reported token counts were for the old messages.
    return [UserMessage(text=SUMMARY + summary)] + [
        message.model_copy(update=uncounted) if type(message) is AssistantMessage else message
        for message in messages[split(messages, kept) :]
    ]


def turn_ends(messages: Sequence[ChatMessage]) -> list[int]:
    """Return, for each turn, the index after its last tool result."""
    return [
        index + 1 + len(message.calls)
        for index, message in enumerate(messages)
        if type(message) is AssistantMessage
    ]
