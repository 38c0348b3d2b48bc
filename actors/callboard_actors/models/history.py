"""Puts a conversation into the form that every provider requires."""

from collections.abc import Sequence
from itertools import count

from ..protocol.chat import AssistantMessage, ChatMessage, ToolMessage

NO_RESULT = "This call was interrupted and has no result. It may or may not have taken effect."
MAX_IMAGES = 20
_MAX_IMAGE_BYTES = 20 * 2**20
_HIDDEN_AT_ONCE = 5


def repair(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Return the conversation with exactly one result for each call, directly after its turn.

    A late result is moved up, a missing one becomes an error, and one without a call is dropped. An
    id can appear again after its first use was summarised, so a result belongs to the latest call
    with its id.
    """
    repaired: list[ChatMessage | str] = []  # A call's id holds the place of its result.
    unanswered: dict[str, int] = {}
    for message in messages:
        if type(message) is not ToolMessage:
            repaired.append(message)
        elif message.call_id in unanswered:
            repaired[unanswered.pop(message.call_id)] = message
        if type(message) is AssistantMessage:
            for call in message.calls:
                unanswered[call.id] = len(repaired)
                repaired.append(call.id)
    return [
        ToolMessage(call_id=item, text=NO_RESULT, is_error=True) if isinstance(item, str) else item
        for item in repaired
    ]


def limit_images(messages: Sequence[ChatMessage], most: int = MAX_IMAGES) -> Sequence[ChatMessage]:
    """Return the conversation with only as many of its newest images as one request may carry.

    Images are removed several at a time, so that the prefix that a server has cached seldom
    changes.
    """
    sizes = [len(i.data) for m in messages if type(m) is ToolMessage for i in m.images]
    hidden = 0
    while len(sizes) - hidden > most or sum(sizes[hidden:]) > _MAX_IMAGE_BYTES:
        hidden += _HIDDEN_AT_ONCE
    if not hidden:
        return messages
    limited = []
    for message in messages:
        if type(message) is ToolMessage and (gone := message.images[:hidden]):
            hidden -= len(gone)
            text = f"{message.text}\n[{len(gone)} of these images cannot be shown to you.]"
            message = message.model_copy(
                update={"text": text, "images": message.images[len(gone) :]}
            )
        limited.append(message)
    return limited


class CallIds:
    """A source of tool call ids that the conversation has not used yet."""

    def __init__(self, messages: Sequence[ChatMessage]) -> None:
        self._taken = {
            call.id for turn in messages if type(turn) is AssistantMessage for call in turn.calls
        }

    def claim(self, wanted: str = "") -> str:
        """Reserve and return `wanted`, or a new id if `wanted` is blank or already used."""
        if not wanted.strip() or wanted in self._taken:
            # Nine letters and digits: the only form that Mistral's models accept.
            fresh = (f"call{number:05}" for number in count(len(self._taken)))
            wanted = next(name for name in fresh if name not in self._taken)
        self._taken.add(wanted)
        return wanted
