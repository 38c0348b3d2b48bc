"""Keeping a conversation inside a model's window: what to prune, and what to summarise. No I/O.

- Every decision follows from the messages alone, so a later run comes to the same request.
- A *turn* is a reply of the model with the results of its calls. Nothing here divides one.
- Pruning advances in steps. Between steps a request only grows at its end, and stays cached.

Messages are in the order that `history.repair` gives.
"""

from collections.abc import Sequence

from ..flows.transcript import split, turn_ends
from ..protocol.chat import AssistantMessage, ChatMessage, ToolMessage

SPARED = 40_000
"""How many tokens of the newest tool output are never pruned."""
STEP = 20_000
"""How many more tokens of tool output there must be before any more is pruned."""
FULL = 0.8
"""The share of the window above which the older history is summarised."""
PRUNED = "[This old result was removed to save space.]"

_KEPT = 0.2
"""The share of the window that the newest turns may keep, word for word."""
_KEPT_UNREAD = 0.5
"""The same for results that the model has yet to read."""
_WORTHWHILE = 0.1
"""The share of the window that a summary must be able to free."""
_SUMMARISED = 0.6
"""The share of the window that the request for a summary may fill."""
_BYTES_PER_TOKEN = 4
_MESSAGE_TOKENS = 4
_IMAGE_TOKENS = 1600
_SHORTEST_QUOTE = 200


def text_tokens(text: str) -> int:
    return (len(text) if text.isascii() else len(_utf8(text))) // _BYTES_PER_TOKEN


def tokens(message: ChatMessage) -> int:
    """An estimate that needs no tokenizer."""
    count = _MESSAGE_TOKENS + text_tokens(message.text)
    if type(message) is ToolMessage:
        return count + _IMAGE_TOKENS * len(message.images)
    if type(message) is AssistantMessage:
        count += sum(text_tokens(f"{call.name}{call.arguments}") for call in message.calls)
    return count


def reported(message: ChatMessage) -> int:
    """The tokens in the request that a reply answered, or 0 if the server did not count them."""
    if type(message) is AssistantMessage and message.usage.calls == 1:
        return message.usage.input_tokens or 0
    return 0


def size(messages: Sequence[ChatMessage], overhead: int) -> int:
    """The tokens in a request once it is pruned: the last count reported, plus what has changed.

    With no report, it is all an estimate, to which the prompt and tools add `overhead`.
    """
    estimate = _total(prune(messages))
    for index in reversed(range(len(messages))):
        if counted := reported(messages[index]):
            return max(0, counted + estimate - _total(prune(messages[:index])))
    return overhead + estimate


def prune(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """The conversation without its old tool output. Results that are yet to be read all stay."""
    output = _total([message for message in messages if type(message) is ToolMessage])
    allowance = (output - SPARED) // STEP * STEP
    pruned = list(messages)
    replies = (index for index, message in enumerate(messages) if type(message) is AssistantMessage)
    for index in range(max(replies, default=0)):
        if type(message := messages[index]) is ToolMessage:
            if (allowance := allowance - tokens(message)) < 0:
                break
            if message.images or len(message.text) > len(PRUNED):
                pruned[index] = message.model_copy(update={"text": PRUNED, "images": ()})
    return pruned


def plan(messages: Sequence[ChatMessage], window: int, overhead: int) -> int | None:
    """How many turns to keep beside a summary; None if none is needed, or it would not help."""
    used = size(messages, overhead)
    if used <= FULL * window or (kept := turns_to_keep(messages, window)) is None:
        return None
    freed = used - overhead - _total(prune(messages)[split(messages, kept) :])
    return kept if freed >= _WORTHWHILE * window else None


def turns_to_keep(messages: Sequence[ChatMessage], window: int) -> int | None:
    """The newest turns that fit their share, and never all. None if there is no turn at all."""
    ends = turn_ends(messages)
    if not ends:
        return None
    pruned = prune(messages)
    room = min(_KEPT * window, _total(pruned) / 2)
    has_unread = type(messages[ends[-1] - 1]) is ToolMessage
    weight, end = 0, len(messages)
    for kept, start in enumerate(reversed(ends[:-1])):
        weight, end = weight + _total(pruned[start:end]), start
        if weight > (_KEPT_UNREAD * window if has_unread and not kept else room):
            return kept
    return len(ends) - 1


def quote(messages: Sequence[ChatMessage], window: int) -> str:
    """The messages as text to summarise. To fit, the longest lose their middles first."""
    room = int(_SUMMARISED * window) * _BYTES_PER_TOKEN
    lines = [_utf8(_line(message)) for message in messages]
    left, longest = room, room
    for shorter, length in enumerate(sorted(map(len, lines))):
        if length > (share := left // (len(lines) - shorter)):
            longest = max(share, _SHORTEST_QUOTE)
            break
        left -= length
    return _clip(b"".join(_clip(line, longest) for line in lines), room).decode(errors="ignore")


def _line(message: ChatMessage) -> str:
    if type(message) is AssistantMessage:
        calls = "".join(f"[calls {call.name} with {call.arguments}]\n" for call in message.calls)
        return f"Assistant: {message.text}\n{calls}\n"
    return f"{'Result' if type(message) is ToolMessage else 'User'}: {message.text}\n\n"


def _clip(text: bytes, most: int) -> bytes:
    if len(text) <= most:
        return text
    gap = b" [...] "
    half = max(0, most - len(gap)) // 2
    return (text[:half] + gap + text[len(text) - half :])[:most]


def _total(messages: Sequence[ChatMessage]) -> int:
    return sum(map(tokens, messages))


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
