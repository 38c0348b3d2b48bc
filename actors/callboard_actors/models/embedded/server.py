"""The embedded llama.cpp server as an actor. It runs native code, so it has its own node."""

import logging
import os
import secrets
from pathlib import Path
from typing import Any

import psutil
import trio

from callboard_bus import Data, Message

from ...core import SystemActor, handler
from ..config import ModelConfigError
from ..names import LOCAL_CONTEXT

_MAX_THREADS = 8
_SMALL_MODEL_TOKENS = 1024
_ERRORS_ONLY = 1

log = logging.getLogger("callboard")


class ServerAddress(Data):
    """The URL and the API key of the running server."""

    url: str
    key: str


class GetServerAddress(Message[ServerAddress]):
    """Asks for the server's URL and key, which change each time that it restarts."""


class LlamaServer(SystemActor):
    """The actor that loads one model and serves it on a loopback port."""

    kind = "model"

    def __init__(self, source: str) -> None:
        self._source = source
        self._key = secrets.token_urlsafe(32)

    async def on_start(self) -> None:
        self._server = await trio.to_thread.run_sync(self._load, abandon_on_cancel=True)

    async def on_stop(self) -> None:
        await trio.to_thread.run_sync(delattr, self, "_server", abandon_on_cancel=True)

    @handler
    async def get_address(self, message: GetServerAddress) -> ServerAddress:
        return ServerAddress(url=f"{self._server.listening_address}/v1", key=self._key)

    def _load(self) -> Any:
        import xllamacpp

        from .weights import cached_path, fetch

        if not os.path.isabs(self._source) and not cached_path(self._source).exists():
            log.warning("Downloading %s. This happens once.", self._source)
        path = fetch(self._source)
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [self._key]
        params.ui = params.endpoint_slots = False
        params.verbosity = _ERRORS_ONLY
        params.n_ctx, params.n_parallel, params.cache_ram_mib = LOCAL_CONTEXT, 1, 512
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
        if "smollm2" in path.name.lower():
            template = Path(__file__).with_name("small_model.jinja")
            params.chat_template = template.read_text(encoding="utf-8")
            params.sampling.temp, params.n_predict = 0, _SMALL_MODEL_TOKENS
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            raise ModelConfigError(
                f"llama.cpp cannot load {path} ({error}). The file may be damaged, or too large."
            ) from None


def _threads() -> int:
    """Return the number of threads. More threads than physical cores make llama.cpp slower."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _MAX_THREADS
    return min(psutil.cpu_count(logical=False) or allowed, allowed, _MAX_THREADS)
