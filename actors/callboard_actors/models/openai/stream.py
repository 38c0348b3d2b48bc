"""Assembles a Chat Completions stream into one turn. It does no I/O.

Servers differ in nearly every detail of the format, so:

- Neither an index nor an id identifies a tool call by itself. A new value of either starts a call.
- Unknown fields are kept, because the server may require them in later requests.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from ...protocol.chat import ToolCall, Usage
from ..assembly import TurnAssembly, parse_arguments, read_call, tokens
from ..history import CallIds
from ..retry import from_error

CALL_EXTRAS = "tool_calls"
"""The key in `AssistantMessage.extra` for the unknown fields of each tool call, by call id."""

_DELTA_FIELDS = {"role", "content", "refusal", "tool_calls", "index", "token_id"}
_CALL_FIELDS = {"index", "id", "type", "function"}
_STREAMED_TEXT = {"reasoning", "reasoning_content", "reasoning_text", "text", "summary"}


@dataclass(slots=True)
class _PartialCall:
    """A tool call whose fragments are still arriving."""

    index: Any
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    named_again: bool = False
    """Whether its name was repeated after complete arguments, which may start a second call."""


class CompletionAssembly(TurnAssembly):
    """A turn that is being streamed in the Chat Completions format."""

    expected = "a chat completion"

    def __init__(self, on_text: Callable[[str], None] | None = None) -> None:
        super().__init__(on_text)
        self._calls: list[_PartialCall] = []
        self._extra: dict[str, Any] = {}

    def _read_calls(self, ids: CallIds) -> tuple[list[ToolCall], dict[str, Any]]:
        calls, extra = [], dict(self._extra)
        for call in self._calls:
            cut_off = self.finish_reason == "length" and call is self._calls[-1]
            calls.append(read_call(ids.claim(call.id), call.name, "".join(call.pieces), cut_off))
            if call.extra:
                extra.setdefault(CALL_EXTRAS, {})[calls[-1].id] = call.extra
        return calls, extra

    def _read_usage(self) -> Usage:
        details, cost = self._usage.get("prompt_tokens_details"), self._usage.get("cost")
        return Usage(
            input_tokens=tokens(self._usage, "prompt_tokens"),
            output_tokens=tokens(self._usage, "completion_tokens"),
            cached_tokens=tokens(details, "cached_tokens"),
            cache_write_tokens=tokens(details, "cache_write_tokens"),
            cost=cost if type(cost) in (int, float) else None,
            calls=1,
        )

    def _add_chunk(self, chunk: dict[str, Any]) -> str:
        if chunk.get("error") or chunk.get("object") == "error":
            raise from_error(chunk)
        if usage := chunk.get("usage"):
            self._usage = dict(usage)
        choices = chunk.get("choices")
        if not choices or (choice := choices[0]).get("index"):
            return ""
        if choice.get("error"):
            raise from_error(choice)
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = choice.get("delta") or choice.get("message") or {}
        for fragment in delta.get("tool_calls") or ():
            self._add_fragment(fragment)
        if unknown := _unknown(delta, _DELTA_FIELDS):
            if any(unknown.values()):
                self.progress += 1
            _merge(self._extra, unknown)
        text = delta.get("content") or delta.get("refusal") or ""
        if not isinstance(text, str):
            text = "".join(part.get("text", "") for part in text)
            self.progress += 1
        return text

    def _add_fragment(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        index, id = fragment.get("index"), str(fragment.get("id") or "")
        name, piece = str(function.get("name") or ""), function.get("arguments")
        if not isinstance(piece, str):
            piece = "" if piece is None else to_json(piece).decode()
        extra = _unknown(fragment, _CALL_FIELDS)
        if not (id or name or piece or extra):
            return

        call = self._continued(index, id)
        if call and name and call.name and _is_whole(call.pieces):
            call.named_again = True
        if call is None or (name and call.name and name != call.name):
            self._calls.append(call := _PartialCall(index))
        elif call.named_again and piece.lstrip().startswith("{"):
            self._calls.append(call := _PartialCall(index, name=call.name))
        call.id, call.name = call.id or id, call.name or name
        if piece:
            call.pieces.append(piece)
        if extra:
            _merge(call.extra, extra)
        self.progress += 1

    def _continued(self, index: Any, id: str) -> _PartialCall | None:
        """Return the latest call that neither the index nor the id rules out."""
        for call in reversed(self._calls):
            if (index is None or index == call.index) and (not id or call.id in (id, "")):
                return call
        return None


def _is_whole(pieces: list[str]) -> bool:
    closed = bool(pieces) and pieces[-1].rstrip().endswith("}")
    return closed and not parse_arguments("".join(pieces))[1]


def _unknown(fields: dict[str, Any], known: set[str]) -> dict[str, Any]:
    if fields.keys() <= known:
        return {}
    return {key: value for key, value in fields.items() if key not in known and value is not None}


def _merge(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    """Join streamed text and the parts of a streamed block. Other values replace earlier ones."""
    for key, value in delta.items():
        held = whole.get(key)
        if isinstance(value, list):
            blocks = whole[key] = held if isinstance(held, list) else []
            for block in value:
                if blocks and _same_block(blocks[-1], block):
                    _merge(blocks[-1], block)
                else:
                    blocks.append(block)
        elif isinstance(value, dict) and isinstance(held, dict):
            _merge(held, value)
        elif key in _STREAMED_TEXT and isinstance(value, str) and isinstance(held, str):
            whole[key] = held + value
        elif value or held is None:
            whole[key] = value


def _same_block(last: Any, block: Any) -> bool:
    """Return whether `block` continues `last`. A signed or encrypted block is complete."""
    return (
        isinstance(last, dict)
        and isinstance(block, dict)
        and all(last.get(key) == block.get(key) for key in ("index", "type"))
        and not _STREAMED_TEXT.isdisjoint(last)
        and not last.get("signature")
    )
