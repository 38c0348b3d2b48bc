"""A conversation in the form that every provider requires, with its messages already encoded.

A conversation is sent whole at every turn, but it changes only at its end and where an old result
is pruned. `History` repairs and encodes only what changed. It does no I/O.

The unit of encoding is a *segment*: the model's adjacent replies, and then the results and user
messages up to its next reply. A blank reply starts no segment. No wire format joins or reorders
messages across segments, so a segment's encoding does not depend on the others.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, overload

from pydantic_core import to_json

from ..protocol.chat import AssistantMessage, ChatMessage, ToolMessage

NO_RESULT = "This call was interrupted and has no result. It may or may not have taken effect."
MAX_IMAGES = 20
THINKING_RESET = "afresh"
"""The key in `AssistantMessage.extra` that marks a turn requested without the earlier thinking."""

_MAX_IMAGE_BYTES = 20 * 2**20
_HIDDEN_AT_ONCE = 5

SegmentWriter = Callable[[Sequence[ChatMessage], int], Iterable[dict[str, Any]]]
"""Returns a segment's messages in a wire format.

Its second argument is the index, counted from the segment's start, of the latest turn that has the
`THINKING_RESET` mark.
"""


class History(Sequence[ChatMessage]):
    """A conversation with exactly one result for each call, directly after its turn.

    A late result is moved up, a missing one becomes an error, and one without a call is dropped. An
    id can appear again after its first use was summarised, so a result belongs to the latest call
    with its id.
    """

    def __init__(self, messages: Iterable[ChatMessage] = ()) -> None:
        self.call_ids: set[str] = set()
        self.awaits_reply = False
        """Whether a result or a user message follows the last reply that is not blank."""
        self._messages: list[ChatMessage] = []
        self._unanswered: dict[str, int] = {}
        self._thinking_reset = 0
        self._with_images: set[int] = set()
        self._limited: dict[int, ChatMessage] = {}
        """The results that were last encoded without some of their images, by index."""
        self._starts = [0]
        """The index of each segment's first message."""
        self._encoded = [b""]
        self._stale: set[int] = set()
        """The numbers of the segments that have changed since they were encoded."""
        self._writer: SegmentWriter | None = None
        for message in messages:
            self.append(message)

    @staticmethod
    def of(messages: Sequence[ChatMessage]) -> "History":
        """Return `messages` itself if it is a `History`, and otherwise a new one."""
        return messages if type(messages) is History else History(messages)

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[ChatMessage]:
        return iter(self._messages)

    @overload
    def __getitem__(self, index: int) -> ChatMessage: ...
    @overload
    def __getitem__(self, index: slice) -> list[ChatMessage]: ...
    def __getitem__(self, index: int | slice) -> ChatMessage | list[ChatMessage]:
        return self._messages[index]

    @property
    def has_images(self) -> bool:
        return bool(self._with_images)

    def append(self, message: ChatMessage) -> None:
        if type(message) is AssistantMessage:
            self._append_reply(message)
        elif type(message) is not ToolMessage:
            self._push(message)
            self.awaits_reply = True
        elif message.call_id in self._unanswered:
            self.replace_result(self._unanswered.pop(message.call_id), message)

    def replace_result(self, index: int, result: ToolMessage) -> None:
        """Replace the result at `index` with another result of the same call."""
        self._messages[index] = result
        self._invalidate(index)
        if result.images:
            self._with_images.add(index)
        else:
            self._with_images.discard(index)

    def encode(self, writer: SegmentWriter, most_images: int) -> list[bytes]:
        """Return the items of a JSON array, with one part for each segment that has any.

        Every part but the first starts with a comma. A segment is written again only if it has
        changed, or if `writer` differs from the last one.
        """
        if writer != self._writer:
            self._writer = writer
            self._invalidate_all()
        self._limit_images(most_images)
        for number in self._stale:
            start, *later = self._starts[number : number + 2]
            indexes = range(start, later[0] if later else len(self._messages))
            segment = [self._limited.get(index, self._messages[index]) for index in indexes]
            items = to_json(list(writer(segment, self._thinking_reset - start)))[1:-1]
            self._encoded[number] = b"," + items if number else items
        self._stale.clear()
        return self._encoded.copy() if self._encoded[0] else []

    def _append_reply(self, reply: AssistantMessage) -> None:
        if self.awaits_reply and (reply.calls or reply.text.strip()):
            self.awaits_reply = False
            self._starts.append(len(self._messages))
            self._encoded.append(b"")
        if THINKING_RESET in reply.extra:
            self._thinking_reset = len(self._messages)
            self._invalidate_all()
        self._push(reply)
        for call in reply.calls:
            self.call_ids.add(call.id)
            self._unanswered[call.id] = len(self._messages)
            self._push(ToolMessage(call_id=call.id, text=NO_RESULT, is_error=True))
            self.awaits_reply = True

    def _push(self, message: ChatMessage) -> None:
        self._messages.append(message)
        self._stale.add(len(self._starts) - 1)

    def _limit_images(self, most: int) -> None:
        indexes = sorted(self._with_images)
        shown = limit_images([self._messages[index] for index in indexes], most)
        limited = {
            index: result
            for index, result in zip(indexes, shown, strict=True)
            if result is not self._messages[index]
        }
        for index in limited.keys() | self._limited.keys():
            if limited.get(index) != self._limited.get(index):
                self._invalidate(index)
        self._limited = limited

    def _invalidate(self, index: int) -> None:
        self._stale.add(bisect_right(self._starts, index) - 1)

    def _invalidate_all(self) -> None:
        self._stale.update(range(len(self._starts)))


def repair(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Return the conversation in the order of a `History`."""
    return list(History.of(messages))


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
        self._used = History.of(messages).call_ids
        self._claimed: set[str] = set()

    def claim(self, wanted: str = "") -> str:
        """Reserve and return `wanted`, or a new id if `wanted` is blank or already used."""
        if not wanted.strip() or self._is_taken(wanted):
            # Nine letters and digits: the only form that Mistral's models accept.
            fresh = (f"call{number:05}" for number in count(len(self._used) + len(self._claimed)))
            wanted = next(name for name in fresh if not self._is_taken(name))
        self._claimed.add(wanted)
        return wanted

    def _is_taken(self, id: str) -> bool:
        return id in self._used or id in self._claimed
