"""The model clients of one node. The libraries for each kind are imported on first use."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from ..config import remote
from ..protocol.chat import Model
from .config import Endpoint, read_config
from .names import DEFAULT_LOCAL, context_window, endpoint_of

if TYPE_CHECKING:
    from ..core import System
    from .client import Client
    from .rate_limit import RateLimiterClient


class ModelRegistry:
    """One node's cache of models. It reads that node's endpoints and keys on first use."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._models: dict[str, Model] = {}
        self._limiters: dict[str, RateLimiterClient] = {}
        self._clients: list[Client] = []
        self._creation_lock = trio.Lock()
        self.context_window = cache(
            remote.remote.context_window if remote.remote else context_window
        )

    async def get(self, name: str) -> Model:
        """Return the model for a name from `choose_model`, or raise `ModelConfigError`."""
        if name not in self._models:
            async with self._creation_lock:
                if name not in self._models:
                    self._models[name] = await self._make(name)
        return self._models[name]

    async def aclose(self) -> None:
        """Close idle connections. Shared servers keep running until the runtime closes."""
        self._models.clear()
        while self._limiters:
            self._limiters.popitem()[1].close()
        while self._clients:
            await self._clients.pop().aclose()

    async def _make(self, name: str) -> Model:
        if remote.remote and (proxy := remote.remote.model(name)):
            return proxy
        kind, _, rest = name.partition(":")
        if kind == "script" and rest:
            from .scripted import ScriptedModel

            return ScriptedModel(Path(rest))
        if kind == "local":
            from .embedded.client import LOCAL_ENDPOINT, LocalClient

            local = LocalClient(self._system, name, rest or DEFAULT_LOCAL)
            return await self._remote(name, name, LOCAL_ENDPOINT, local)
        endpoint = endpoint_of(name, read_config())
        from .anthropic.request import MessagesClient
        from .openai.request import ChatCompletionsClient

        client_class = MessagesClient if endpoint.api == "anthropic" else ChatCompletionsClient
        client = client_class(name, rest, endpoint, endpoint.api_key())
        return await self._remote(name, kind, endpoint, client)

    async def _remote(self, name: str, quota: str, endpoint: Endpoint, client: Client) -> Model:
        """Add retries and rate limits to `client`. Models with one `quota` share a limiter."""
        from .client import RemoteModel
        from .rate_limit import RateLimiterClient

        if quota not in self._limiters:
            limiter = RateLimiterClient(self._system, quota, endpoint)
            await limiter.start()
            self._limiters[quota] = limiter
        self._clients.append(client)
        return RemoteModel(name, endpoint, client, self._limiters[quota])
