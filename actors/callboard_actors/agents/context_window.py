"""Decides what to prune and what to summarise so that a conversation fits the context window.

- Every decision depends only on the messages, so a later run builds the same request.
- A *turn* is a reply of the model and the results of its calls. A turn is never split.
- Pruning advances in steps. Between steps a request grows only at its end, so it stays cached.

Messages must be in the order of a `History`. This module does no I/O.
"""

from collections.abc import Iterable, Sequence

from ..flows.transcript import split, turn_ends
from ..models.history import History
from ..protocol.chat import AssistantMessage, ChatMessage, ToolMessage

SPARED = 40_000
"""The number of tokens of the newest tool output that are never pruned."""
STEP = 20_000
"""The number of tokens by which tool output must grow before more of it is pruned."""
FULL = 0.8
"""The share of the window above which the older history is summarised."""
PRUNED = "[This old result was removed to save space.]"

_KEPT_SHARE = 0.2
"""The share of the window that the newest turns may fill without being summarised."""
_KEPT_UNREAD_SHARE = 0.5
"""The same share for a turn whose results the model has not read yet."""
_MIN_FREED_SHARE = 0.1
"""The share of the window that a summary must be able to free."""
_SUMMARY_INPUT_SHARE = 0.6
"""The share of the window that the request for a summary may fill."""
_BYTES_PER_TOKEN = 4
_MESSAGE_TOKENS = 4
_IMAGE_TOKENS = 1600
_SHORTEST_QUOTE = 200


def text_tokens(text: str) -> int:
    return (len(text) if text.isascii() else len(_utf8(text))) // _BYTES_PER_TOKEN


def tokens(message: ChatMessage) -> int:
    """Estimate the tokens in a message, without a tokenizer."""
    count = _MESSAGE_TOKENS + text_tokens(message.text)
    if type(message) is ToolMessage:
        return count + _IMAGE_TOKENS * len(message.images)
    if type(message) is AssistantMessage:
        count += sum(text_tokens(f"{call.name}{call.arguments}") for call in message.calls)
    return count


class ContextWindow:
    """A conversation as the model sees it, and its size. Each message is counted only once."""

    def __init__(self, messages: Iterable[ChatMessage] = ()) -> None:
        self.messages = History()
        """The conversation without its old tool output. Unread results are always kept."""
        self._estimate = 0
        """The estimated tokens of `messages`."""
        self._correction: int | None = None
        """The last count that the server reported, minus the estimate for the same request."""
        self._output = 0
        """The tokens of all tool output, before pruning."""
        self._pruned_output = 0
        """The tokens, before pruning, of the tool output before `_pruned_end`."""
        self._pruned_end = self._last_reply = 0
        self.extend(messages)

    def extend(self, messages: Iterable[ChatMessage]) -> None:
        """Add messages to the end of the conversation."""
        for message in messages:
            count = tokens(message)
            if type(message) is ToolMessage:
                self._output += count
            elif type(message) is AssistantMessage:
                self._last_reply = len(self.messages)
                if message.usage.calls == 1 and message.usage.input_tokens:
                    self._correction = message.usage.input_tokens - self._estimate
            self.messages.append(message)
            self._estimate += count
            self._prune()

    def size(self, overhead: int) -> int:
        """Return the tokens in the request: the last reported count plus later changes.

        If no count was reported, the result is an estimate plus `overhead` for the prompt and
        tools.
        """
        return max(0, self._estimate + (overhead if self._correction is None else self._correction))

    def plan(self, window: int, overhead: int) -> int | None:
        """Return how many turns to keep after a summary, or None if none is needed or helps."""
        used = self.size(overhead)
        if used <= FULL * window or (kept := self.turns_to_keep(window)) is None:
            return None
        freed = used - overhead - _total(self.messages[split(self.messages, kept) :])
        return kept if freed >= _MIN_FREED_SHARE * window else None

    def turns_to_keep(self, window: int) -> int | None:
        """Return how many of the newest turns fit their share, or None if there are no turns.

        At least one turn is always left to be summarised.
        """
        messages = self.messages
        if not (ends := turn_ends(messages)):
            return None
        budget = min(_KEPT_SHARE * window, self._estimate / 2)
        has_unread = type(messages[ends[-1] - 1]) is ToolMessage
        kept_tokens, end = 0, len(messages)
        for kept, start in enumerate(reversed(ends[:-1])):
            kept_tokens, end = kept_tokens + _total(messages[start:end]), start
            if kept_tokens > (_KEPT_UNREAD_SHARE * window if has_unread and not kept else budget):
                return kept
        return len(ends) - 1

    def _prune(self) -> None:
        """Continue from the oldest result that is not pruned yet, as far as the output allows."""
        prunable = (self._output - SPARED) // STEP * STEP
        while self._pruned_output < prunable and self._pruned_end < self._last_reply:
            if type(result := self.messages[self._pruned_end]) is ToolMessage:
                if self._pruned_output + (count := tokens(result)) > prunable:
                    return
                self._pruned_output += count
                if result.images or len(result.text) > len(PRUNED):
                    note = result.model_copy(update={"text": PRUNED, "images": ()})
                    self.messages.replace_result(self._pruned_end, note)
                    self._estimate += tokens(note) - count
            self._pruned_end += 1


def quote(messages: Sequence[ChatMessage], window: int) -> str:
    """Return the messages as text to summarise. To fit, the longest are cut in the middle first."""
    budget = int(_SUMMARY_INPUT_SHARE * window) * _BYTES_PER_TOKEN
    lines = [_utf8(_line(message)) for message in messages]
    left, longest = budget, budget
    for shorter, length in enumerate(sorted(map(len, lines))):
        if length > (share := left // (len(lines) - shorter)):
            longest = max(share, _SHORTEST_QUOTE)
            break
        left -= length
    return _clip(b"".join(_clip(line, longest) for line in lines), budget).decode(errors="ignore")


def _line(message: ChatMessage) -> str:
    if type(message) is AssistantMessage:
        calls = "".join(f"[calls {call.name} with {call.arguments}]\n" for call in message.calls)
        return f"Assistant: {message.text}\n{calls}\n"
    return f"{'Result' if type(message) is ToolMessage else 'User'}: {message.text}\n\n"


def _clip(text: bytes, limit: int) -> bytes:
    if len(text) <= limit:
        return text
    gap = b" [...] "
    half = max(0, limit - len(gap)) // 2
    return (text[:half] + gap + text[len(text) - half :])[:limit]


def _total(messages: Sequence[ChatMessage]) -> int:
    return sum(map(tokens, messages))


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
