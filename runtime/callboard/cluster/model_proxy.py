"""Model calls that joined nodes make through the supervisor's machine, where the keys stay."""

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

_RELAY = "relay"
_NODE = Node(name="gateway")
_OFTEN = Supervision(max_restarts=60, window=10, backoff=0.005, max_backoff=0.1)
_ATTEMPTS = 3


def is_defined_here(model: str) -> bool:
    """Whether this machine says where the model's endpoint is. A key alone does not.

    Nor does a `config.toml` that names a key which is missing here, as in a shared home.
    """
    kind = model.partition(":")[0]
    moved = kind in PROVIDERS and os.environ.get(f"{kind.upper()}_BASE_URL")
    config = read_config()
    endpoint = config.endpoint(kind) if kind in config.endpoints else None
    return bool(moved or (endpoint and (endpoint.api_key() or not endpoint.api_key_env)))


class Overflow(Data):
    text: str
    window: int | None


class Complete(Message[AssistantMessage | Overflow]):
    model: str
    system: str
    messages: list[ChatMessage]
    tools: list[ToolDefinition]
    settings: Settings
    output: dict[str, Any] | None
    asker: str
    stream: int
    """The number that its pieces of text carry; 0 if nobody watches."""


class Piece(Message[None]):
    stream: int = 0
    text: str | None = None


class ModelProxy(SystemActor):
    kind = "gateway"
    concurrency = math.inf

    def __init__(self) -> None:
        self._models = ModelRegistry(self.system)

    async def on_stop(self) -> None:
        await self._models.aclose()

    @handler
    async def complete(self, ask: Complete) -> AssistantMessage | Overflow:
        link = self.system.bus.link(ask.asker) if ask.stream else None

        def pass_on(text: str | None) -> None:
            assert link
            link.tell_nowait(_RELAY, Piece(stream=ask.stream, text=text))

        on_text = pass_on if link else None
        request = ModelRequest(
            ask.system, ask.messages, ask.tools, ask.settings, ask.output, on_text
        )
        try:
            reply = await (await self._models.get(ask.model)).complete(request)
        except ContextOverflow as error:
            return Overflow(text=str(error), window=error.window)
        if link:
            with suppress(CallboardError):
                await link.ask(_RELAY, Piece())  # The reply takes another link than the pieces.
        return reply


class ModelProxyClient(SystemActor):
    """A joined node's end: it asks the gateway, and hands out the text that streams back."""

    def __init__(self, system: System) -> None:
        self._streams: dict[int, Callable[[str | None], None]] = {}
        self._numbers = count(1)
        system.local_node.install(_RELAY, self)

    def model(self, name: str) -> Model:
        return _Relayed(self, name)

    @handler
    async def piece(self, piece: Piece) -> None:
        if on_text := self._streams.get(piece.stream):
            on_text(piece.text)

    async def complete(self, model: str, request: ModelRequest) -> AssistantMessage:
        for _ in range(_ATTEMPTS - 1):
            with suppress(ActorLost):
                return await self._attempt(model, request)
            if request.on_text:
                request.on_text(None)
        return await self._attempt(model, request)

    async def _attempt(self, model: str, request: ModelRequest) -> AssistantMessage:
        ask = Complete(
            model=model,
            system=request.system,
            messages=list(request.messages),
            tools=list(request.tools),
            settings=request.settings,
            output=request.output,
            asker=self.system.address,
            stream=next(self._numbers) if request.on_text else 0,
        )
        gateway = await self.system.service("gateway", ModelProxy, node=_NODE, supervision=_OFTEN)
        if request.on_text:
            self._streams[ask.stream] = request.on_text
        try:
            reply = await gateway.ask(ask)
        finally:
            self._streams.pop(ask.stream, None)
        if isinstance(reply, Overflow):
            overflow = ContextOverflow(reply.text)
            overflow.window = reply.window
            raise overflow
        return reply


@dataclass
class _Relayed:
    relay: ModelProxyClient
    name: str

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        return await self.relay.complete(self.name, request)
