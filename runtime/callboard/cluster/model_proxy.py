"""Sends the model calls of joined nodes through the supervisor's machine, which has the keys."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from callboard_actors.core import ActorLost, Node, Supervision, System, SystemActor, handler
from callboard_actors.models.config import PROVIDERS, read_config
from callboard_actors.models.registry import ModelRegistry
from callboard_actors.protocol.chat import (
    AssistantMessage,
    ChatMessage,
    ContextOverflow,
    Model,
    ModelRequest,
    Settings,
    ToolDefinition,
)
from callboard_bus import CallboardError, Data, Message

_CLIENT_MAILBOX = "model-proxy-client"
_NODE = Node(name="gateway")
_SUPERVISION = Supervision(max_restarts=60, window=10, backoff=0.005, max_backoff=0.1)
_ATTEMPTS = 3


def is_defined_here(model: str) -> bool:
    """Return whether this machine configures the model's endpoint.

    An API key alone does not count. Neither does a `config.toml` that names a key which this
    machine lacks, as happens with a shared home.
    """
    kind = model.partition(":")[0]
    base_url = kind in PROVIDERS and os.environ.get(f"{kind.upper()}_BASE_URL")
    config = read_config()
    endpoint = config.endpoint(kind) if kind in config.endpoints else None
    return bool(base_url or (endpoint and (endpoint.api_key() or not endpoint.api_key_env)))


class ContextOverflowReply(Data):
    """A `ContextOverflow` error, sent as data so that the size of the window is kept."""

    text: str
    window: int | None


class ProxyRequest(Message[AssistantMessage | ContextOverflowReply]):
    """Asks the proxy to call a model."""

    model: str
    system: str
    messages: list[ChatMessage]
    tools: list[ToolDefinition]
    settings: Settings
    output: dict[str, Any] | None
    sender: str
    stream: int
    """The id that the chunks of streamed text carry, or 0 if no text is streamed."""


class TextChunk(Message[None]):
    """Streamed text of a reply. A `text` of None discards the text that was sent before."""

    stream: int = 0
    text: str | None = None


class ModelProxy(SystemActor):
    """The actor on the supervisor's machine that calls models for joined nodes."""

    kind = "gateway"
    concurrency = math.inf

    def __init__(self) -> None:
        self._models = ModelRegistry(self.system)

    async def on_stop(self) -> None:
        await self._models.aclose()

    @handler
    async def complete(self, ask: ProxyRequest) -> AssistantMessage | ContextOverflowReply:
        link = self.system.bus.link(ask.sender) if ask.stream else None

        def forward(text: str | None) -> None:
            assert link
            link.tell_nowait(_CLIENT_MAILBOX, TextChunk(stream=ask.stream, text=text))

        on_text = forward if link else None
        request = ModelRequest(
            ask.system, ask.messages, ask.tools, ask.settings, ask.output, on_text
        )
        try:
            reply = await (await self._models.get(ask.model)).complete(request)
        except ContextOverflow as error:
            return ContextOverflowReply(text=str(error), window=error.window)
        if link:
            with suppress(CallboardError):
                # The reply uses another link, so wait until the chunks have arrived.
                await link.ask(_CLIENT_MAILBOX, TextChunk())
        return reply


class ModelProxyClient(SystemActor):
    """The actor on a joined node that calls the proxy and delivers the streamed text."""

    def __init__(self, system: System) -> None:
        self._streams: dict[int, Callable[[str | None], None]] = {}
        self._numbers = count(1)
        system.local_node.install(_CLIENT_MAILBOX, self)

    def model(self, name: str) -> Model:
        return _ProxiedModel(self, name)

    @handler
    async def chunk(self, chunk: TextChunk) -> None:
        if on_text := self._streams.get(chunk.stream):
            on_text(chunk.text)

    async def complete(self, model: str, request: ModelRequest) -> AssistantMessage:
        for _ in range(_ATTEMPTS - 1):
            with suppress(ActorLost):
                return await self._attempt(model, request)
            if request.on_text:
                request.on_text(None)
        return await self._attempt(model, request)

    async def _attempt(self, model: str, request: ModelRequest) -> AssistantMessage:
        ask = ProxyRequest(
            model=model,
            system=request.system,
            messages=list(request.messages),
            tools=list(request.tools),
            settings=request.settings,
            output=request.output,
            sender=self.system.address,
            stream=next(self._numbers) if request.on_text else 0,
        )
        proxy = await self.system.service(
            "gateway", ModelProxy, node=_NODE, supervision=_SUPERVISION
        )
        if request.on_text:
            self._streams[ask.stream] = request.on_text
        try:
            reply = await proxy.ask(ask)
        finally:
            self._streams.pop(ask.stream, None)
        if isinstance(reply, ContextOverflowReply):
            overflow = ContextOverflow(reply.text)
            overflow.window = reply.window
            raise overflow
        return reply


@dataclass
class _ProxiedModel:
    """A `Model` whose calls go through the proxy."""

    client: ModelProxyClient
    name: str

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        return await self.client.complete(self.name, request)
