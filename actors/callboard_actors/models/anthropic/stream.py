"""Assembles a Messages API stream into one turn. It does no I/O.

A turn is a list of blocks. If any block is neither text nor a tool call, the whole list is kept in
order, because the server verifies thinking blocks, even empty or redacted ones, in later requests.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from ...protocol.chat import ToolCall, Usage
from ..assembly import TurnAssembly, parse_arguments, read_call, tokens
from ..history import CallIds
from ..retry import from_error

BLOCKS = "content"
"""The key in `AssistantMessage.extra` for the turn's blocks."""

_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


@dataclass(slots=True)
class _Block:
    """A content block whose deltas are still arriving."""

    start: dict[str, Any]
    pieces: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The pieces of each field that have arrived."""

    def whole(self) -> dict[str, Any]:
        block = dict(self.start)
        for key, pieces in self.pieces.items():
            block[key] = f"{block.get(key) or ''}{''.join(pieces)}"
        return block


class MessageAssembly(TurnAssembly):
    """A turn that is being streamed in the Messages format."""

    expected = "a message"

    def __init__(self, on_text: Callable[[str], None] | None = None) -> None:
        super().__init__(on_text)
        self._blocks: list[_Block] = []
        self._open: dict[Any, _Block] = {}

    def _add_chunk(self, chunk: dict[str, Any]) -> str:
        """Add one event. Pings and unknown kinds of event are ignored."""
        if chunk.get("error"):
            raise from_error(chunk)
        match chunk["type"]:
            case "message_start":
                self._record_status(chunk["message"])
            case "content_block_start":
                return self._start(chunk.get("index"), chunk["content_block"])
            case "content_block_delta":
                return self._extend(self._open[chunk.get("index")], chunk["delta"])
            case "message_delta":
                self._record_status(chunk | chunk["delta"])
            case "message_stop":
                self.ended = True
            case "message":  # The server did not stream.
                self._record_status(chunk)
                return "".join(self._start(None, block) for block in chunk["content"])
        return ""

    def _record_status(self, message: dict[str, Any]) -> None:
        """Record the stop reason and the usage. Counts are totals, and an absent one is kept."""
        usage = message.get("usage") or {}
        self._usage |= {key: value for key, value in usage.items() if value is not None}
        if reason := message.get("stop_reason"):
            self.finish_reason = _REASONS.get(reason, reason)

    def _start(self, index: Any, start: dict[str, Any]) -> str:
        self._open[index] = block = _Block(start)
        self._blocks.append(block)
        self.progress += 1
        return str(start.get("text") or "") if start["type"] == "text" else ""

    def _extend(self, block: _Block, delta: dict[str, Any]) -> str:
        for key in ("text", "thinking", "signature", "partial_json"):
            if piece := delta.get(key):
                block.pieces[key].append(str(piece))
                self.progress += 1
        if citation := delta.get("citation"):
            block.start["citations"] = [*(block.start.get("citations") or ()), citation]
        return str(delta.get("text") or "")

    def _read_calls(self, ids: CallIds) -> tuple[list[ToolCall], dict[str, Any]]:
        calls, blocks = [], []
        for streamed in self._blocks:
            block = streamed.whole()
            cut_off = self.finish_reason == "length" and streamed is self._blocks[-1]
            written = block.pop("partial_json", "")
            if block["type"] == "tool_use":
                if not written and block.get("input"):
                    written = to_json(block["input"]).decode()
                id, name = ids.claim(str(block.get("id") or "")), str(block.get("name") or "")
                calls.append(call := read_call(id, name, written, cut_off))
                block |= {"id": call.id, "name": call.name, "input": call.arguments}
            elif written:
                block["input"] = parse_arguments(written)[0]
            if not (cut_off and block["type"] == "thinking" and not block.get("signature")):
                blocks.append(block)
        is_plain = all(block["type"] in ("text", "tool_use") for block in blocks)
        return calls, {} if is_plain else {BLOCKS: blocks}

    def _read_usage(self) -> Usage:
        """Return the usage. This API's `input_tokens` excludes cache reads and cache writes."""
        fresh = tokens(self._usage, "input_tokens")
        read = tokens(self._usage, "cache_read_input_tokens")
        written = tokens(self._usage, "cache_creation_input_tokens")
        return Usage(
            input_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
            output_tokens=tokens(self._usage, "output_tokens"),
            cached_tokens=read,
            cache_write_tokens=written,
            calls=1,
        )
