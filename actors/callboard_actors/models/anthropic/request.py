"""Writes requests for the Messages API.

Newer models tie a thinking block to everything before it, and reject the block if any of that has
changed. This happens when a conversation is pruned, summarised or given other tools. The request is
then repeated without the old thinking, and the new turn is marked, so that later requests leave out
the same blocks.
"""

import re
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from ...protocol.chat import AssistantMessage, ChatMessage, ModelRequest, ToolMessage
from ..config import Endpoint
from ..history import THINKING_RESET, History
from ..http.body import EncodedArray
from ..http.streaming import NO_PARAMETERS, StreamingClient
from ..retry import RequestFailure
from .stream import BLOCKS, MessageAssembly

MAX_TOKENS = 16_384
"""The default limit on output tokens. The API requires a limit and has no default."""

Block = dict[str, Any]

_STALE_THINKING = re.compile(r"signature.*thinking|thinking.*(signature|cannot be modified)")
_CALL_ID = re.compile(r"[A-Za-z0-9_-]+")
_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_CACHE_RATES = {"cached_price": 0.1, "cache_write_price": 1.25}
_KINDS = {"type", "anyOf", "enum", "const", "$ref"}
_KEYWORDS = _KINDS | {"properties", "required", "items", "title", "description", "default"}


class MessagesClient(StreamingClient):
    """The client of a Messages API endpoint."""

    _assembly = MessageAssembly

    def __init__(self, origin: str, model: str, endpoint: Endpoint, key: str) -> None:
        super().__init__(origin, model, endpoint, key)
        if price := self._profile.input_price:
            usual = {
                name: price * rate
                for name, rate in _CACHE_RATES.items()
                if getattr(self._profile, name) is None
            }
            self._profile = self._profile.model_copy(update=usual)

    def _url(self, base: str) -> str:
        return f"{base.removesuffix('/v1')}/v1/messages"

    def _headers(self) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": self._key} if self._key else {})

    async def _ask(
        self, request: ModelRequest, history: History, most_images: int
    ) -> AssistantMessage:
        try:
            return await super()._ask(request, history, most_images)
        except RequestFailure as failure:
            if not _STALE_THINKING.search(str(failure)):
                raise
        bare = History(
            message.model_copy(update={"extra": {}}) if self._is_own(message) else message
            for message in history
        )
        reply = await super()._ask(request, bare, most_images)
        return reply.model_copy(update={"extra": reply.extra | {THINKING_RESET: True}})

    def _body(self, request: ModelRequest, history: History, most_images: int) -> dict[str, Any]:
        system, segments = _text(request.system), history.encode(self._messages, most_images)
        tools = [
            {
                "name": tool.name,
                "description": tool.description,
                "input_schema": NO_PARAMETERS | tool.parameters,
            }
            for tool in request.tools
        ]
        if self._profile.prompt_caching:
            if prefix := system or tools:
                prefix[-1] |= _BREAKPOINT
            # The previous request ended at the second last user message. The server looks back
            # only 20 blocks for it, and one turn of parallel calls can have more.
            asked = range(len(segments) if history.awaits_reply else len(segments) - 1)
            for number in asked[-2:]:
                segments[number] = _with_breakpoint(segments[number])
        schema = self._profile.structured_output and request.output and _enforceable(request.output)
        output: dict[str, Any] = {"effort": effort} if (effort := request.settings.effort) else {}
        if schema:
            output["format"] = {"type": "json_schema", "schema": schema}
        return {
            "model": self._model,
            "stream": True,
            "max_tokens": request.settings.max_tokens or self._profile.output_tokens or MAX_TOKENS,
            "temperature": request.settings.temperature,
            "system": system or None,
            "tools": tools or None,
            "messages": EncodedArray(segments),
            "output_config": output or None,
        }

    def _messages(self, messages: Sequence[ChatMessage], reset: int) -> list[dict[str, Any]]:
        """Join adjacent messages with the same role into one, with tool results first."""
        written: list[dict[str, Any]] = []
        for index, message in enumerate(messages):
            if type(message) is AssistantMessage:
                role, blocks = "assistant", _turn(message, index >= reset and self._is_own(message))
            elif type(message) is ToolMessage:
                role, blocks = "user", [_result(message)]
            else:
                role, blocks = "user", _text(message.text) or _text("(empty)")
            if written and written[-1]["role"] == role:
                written[-1]["content"] += blocks
            elif blocks:
                written.append({"role": role, "content": blocks})
        return written

    def _is_own(self, message: ChatMessage) -> bool:
        return type(message) is AssistantMessage and message.origin == self._origin


def _with_breakpoint(segment: bytes) -> bytes:
    """Add a cache breakpoint to the last block of an encoded segment's last message."""
    end = b"}]}"  # These close the block, the message's content and the message.
    return b"".join((segment.removesuffix(end), b",", to_json(_BREAKPOINT)[1:-1], end))


def _text(text: str) -> list[Block]:
    """Return a list with one text block, or none for blank text, which the API rejects."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _turn(message: AssistantMessage, whole: bool) -> list[Block]:
    kept = message.extra.get(BLOCKS, ()) if whole else ()
    kept_text = "".join(block.get("text") or "" for block in kept)
    # A hook may have changed the message's text since the blocks were stored.
    if kept and kept_text == message.text and (message.calls or kept_text.strip()):
        return [
            block | {"id": _id(block["id"])} if block["type"] == "tool_use" else block
            for block in kept
            if block["type"] != "text" or _text(block.get("text") or "")
        ]
    return _text(message.text) + [
        {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": call.arguments}
        for call in message.calls
    ]


def _result(message: ToolMessage) -> Block:
    content = _text(message.text) or _text("(no output)")
    for image in message.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64()}
        content.append({"type": "image", "source": source})
    result = {"type": "tool_result", "tool_use_id": _id(message.call_id), "content": content}
    return result | {"is_error": True} if message.is_error else result


def _id(id: str) -> str:
    """Return a call id that this API accepts. Other models' ids may have invalid characters."""
    return id if _CALL_ID.fullmatch(id) else blake2b(id.encode(), digest_size=12).hexdigest()


def _enforceable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Return the schema with closed objects, as the API requires, or None if it is unsupported."""
    root = dict(schema)
    try:
        shared = {name: _closed(part, False) for name, part in root.pop("$defs", {}).items()}
        return _closed(root, True) | ({"$defs": shared} if shared else {})
    except ValueError:
        return None


def _closed(schema: Any, may_refer: bool) -> dict[str, Any]:
    """Forbid extra properties in every object. Raise ValueError for an unsupported schema.

    Definitions may not refer to each other, which rules out recursion.
    """
    if not isinstance(schema, dict) or _KINDS.isdisjoint(schema):
        raise ValueError("it allows any value")
    closed = dict(schema)
    if closed.pop("additionalProperties", False) or not closed.keys() <= _KEYWORDS:
        raise ValueError("it has a keyword that is not enforced")
    if "$ref" in closed and not (may_refer and closed["$ref"].startswith("#/$defs/")):
        raise ValueError("it may be recursive")
    if closed.get("type") == "object":
        if not (properties := closed.get("properties")):
            raise ValueError("it allows any keys")
        closed["properties"] = {key: _closed(part, may_refer) for key, part in properties.items()}
        closed["additionalProperties"] = False
    if closed.get("type") == "array":
        closed["items"] = _closed(closed.get("items"), may_refer)
    if "anyOf" in closed:
        closed["anyOf"] = [_closed(part, may_refer) for part in closed["anyOf"]]
    return closed
