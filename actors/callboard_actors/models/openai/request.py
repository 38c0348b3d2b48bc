"""Writes requests for the Chat Completions API."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from ...protocol.chat import AssistantMessage, ChatMessage, ModelRequest, ToolMessage
from ..config import PROVIDERS
from ..history import History
from ..http.body import EncodedArray
from ..http.streaming import NO_PARAMETERS, StreamingClient
from .stream import CALL_EXTRAS, CompletionAssembly

_OPENAI_HOST = urlsplit(PROVIDERS["openai"]).hostname


class ChatCompletionsClient(StreamingClient):
    """The client of a Chat Completions endpoint."""

    _assembly = CompletionAssembly

    def _url(self, base: str) -> str:
        return f"{base}/chat/completions"

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._key}"} if self._key else {}

    def _body(self, request: ModelRequest, history: History, most_images: int) -> dict[str, Any]:
        settings = request.settings
        # OpenAI's newer models reject `max_tokens`, and many other servers accept only that.
        official = urlsplit(self._endpoint.base_url).hostname == _OPENAI_HOST
        body: dict[str, Any] = {
            "model": self._model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": settings.temperature,
            "seed": settings.seed,
            "reasoning_effort": settings.effort,
            "max_completion_tokens" if official else "max_tokens": settings.max_tokens,
        }
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.parameters or NO_PARAMETERS,
                    },
                }
                for tool in request.tools
            ]
        # The API enforces only schemas for objects.
        is_object = request.output and request.output.get("type") == "object"
        if is_object and self._profile.structured_output and not request.tools:
            schema = {"name": "answer", "schema": request.output}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        parts = history.encode(self._messages, most_images)
        if request.system:
            system = to_json({"role": "system", "content": request.system})
            parts.insert(0, system + b"," if parts else system)
        body["messages"] = EncodedArray(parts)
        return body

    def _messages(self, messages: Sequence[ChatMessage], reset: int) -> Iterator[dict[str, Any]]:
        """Yield the messages. Tool results hold only text, so images follow in a user message."""
        for _, run in groupby(messages, type):
            parts: list[dict[str, Any]] = []
            for message in run:
                yield self._message(message)
                if type(message) is ToolMessage and message.images:
                    parts.append({"type": "text", "text": f"From the call {message.call_id}:"})
                    for image in message.images:
                        url = f"data:{image.media_type};base64,{image.base64()}"
                        parts.append({"type": "image_url", "image_url": {"url": url}})
            if parts:
                yield {"role": "user", "content": parts}

    def _message(self, message: ChatMessage) -> dict[str, Any]:
        if type(message) is ToolMessage:
            unmarked = message.is_error and not message.text.startswith("Error")
            text = f"Error: {message.text}" if unmarked else message.text
            return {"role": "tool", "tool_call_id": message.call_id, "content": text}
        if type(message) is not AssistantMessage:
            return {"role": "user", "content": message.text}
        extra = message.extra if message.origin == self._origin else {}
        written = {**extra, "role": "assistant", "content": message.text}
        if message.calls:
            extras = extra.get(CALL_EXTRAS, {})
            written["content"] = message.text or None
            written["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": to_json(call.arguments).decode()},
                    **extras.get(call.id, {}),
                }
                for call in message.calls
            ]
        return written
