"""Sends one streamed model request and reads the response with timeouts, for any wire format."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import trio
from pydantic_core import PydanticSerializationError, to_json

from ...protocol.chat import AssistantMessage, ModelRequest
from ..assembly import TurnAssembly
from ..config import Endpoint
from ..history import MAX_IMAGES, CallIds, History
from ..retry import RequestFailure, from_response
from .body import encode_body
from .sse import MAX_EVENT_BYTES, EventSplitter
from .transport import BodyWriter, HttpTransport, Response

NO_PARAMETERS = {"type": "object", "properties": {}}

_AFTER_FINISH = 5.0
"""The seconds to wait for the usage and the end marker after the turn is complete."""
_AFTER_END = 0.25
"""The seconds to wait for the response to end, so that its connection can be reused."""
_STALL_PRECISION = 0.01
"""The share of `stall_timeout` by which it may be late, so that few tokens move the deadline."""
_MAX_ERROR_BYTES = 2**16
_ABOUT_EFFORT = re.compile("effort|output_config|reasoning|thinking", re.IGNORECASE)
_ABOUT_IMAGES = re.compile(r"\bimage|multimodal", re.IGNORECASE)


class StreamingClient(ABC):
    """The base of the clients that stream turns of `model` over HTTP.

    Each turn is tagged with `origin`. Only turns with the same origin have their `extra` fields
    sent back to the server.
    """

    _assembly: ClassVar[type[TurnAssembly]]

    def __init__(self, origin: str, model: str, endpoint: Endpoint, key: str) -> None:
        self._origin, self._model, self._endpoint, self._key = origin, model, endpoint, key
        self._profile = endpoint.profile(model)
        base, separator, query = endpoint.base_url.partition("?")
        url = self._url(base.rstrip("/")) + separator + query
        self._transport = HttpTransport(url, self._headers(), endpoint.proxy)
        self._refused_efforts: set[str] = set()

    @abstractmethod
    def _url(self, base: str) -> str: ...

    @abstractmethod
    def _headers(self) -> dict[str, str]: ...

    @abstractmethod
    def _body(self, request: ModelRequest, history: History, most_images: int) -> dict[str, Any]:
        """Return the fields of the request's JSON body. `history` holds its messages."""

    async def attempt(self, request: ModelRequest) -> AssistantMessage:
        """Request one turn. An effort that the server rejects is left out from then on."""
        if (effort := request.settings.effort) and effort not in self._refused_efforts:
            try:
                return await self._ask_with_images(request)
            except RequestFailure as failure:
                if failure.transient or not _ABOUT_EFFORT.search(str(failure)):
                    raise
            self._refused_efforts.add(effort)
        if effort:
            settings = request.settings.model_copy(update={"effort": None})
            request = replace(request, settings=settings)
        return await self._ask_with_images(request)

    async def _ask_with_images(self, request: ModelRequest) -> AssistantMessage:
        """Replace images with a note if the server rejects them, or all later turns would fail."""
        history = History.of(request.messages)
        if history.has_images and self._profile.vision is not False:
            try:
                return await self._ask(request, history, MAX_IMAGES)
            except RequestFailure as failure:
                if failure.throttled or not _ABOUT_IMAGES.search(str(failure)):
                    raise
        return await self._ask(request, history, 0)

    async def _ask(
        self, request: ModelRequest, history: History, most_images: int
    ) -> AssistantMessage:
        """Send one request. After a failure, tell `on_text` to discard the text that it got."""
        turn = self._assembly(request.on_text)
        try:
            await self._receive(partial(self._encode, request, history, most_images), turn)
            return turn.finish(self._origin, CallIds(history), self._profile)
        except RequestFailure as failure:
            if request.on_text and turn.has_text:
                request.on_text(None)
            if len(self._key) > 3:  # Servers quote rejected keys. Shorter keys are placeholders.
                failure.args = (str(failure).replace(self._key, "[key]"),)
            raise

    async def aclose(self) -> None:
        self._transport.close()

    async def _receive(self, write_body: BodyWriter, turn: TurnAssembly) -> None:
        timeout = trio.move_on_after(self._endpoint.first_token_timeout)
        try:
            with timeout, await self._transport.post(write_body) as response:
                if response.status != 200:
                    raise await _http_failure(response)
                await self._read_stream(response, turn, timeout)
        except RequestFailure:
            if not turn.ended:
                raise
        if timeout.cancelled_caught and not (turn.ended or turn.finish_reason):
            limit = "stall_timeout" if turn.progress else "first_token_timeout"
            seconds = getattr(self._endpoint, limit)
            raise RequestFailure(f"no token came for {seconds:g} s ({limit})", transient=True)

    async def _read_stream(
        self, response: Response, turn: TurnAssembly, timeout: trio.CancelScope
    ) -> None:
        """Read the stream into `turn`.

        Only content resets the timeout, because comments and empty chunks can continue forever.
        """
        splitter, progress, events = EventSplitter(), 0, 0
        stall, renewal = self._endpoint.stall_timeout, -math.inf
        preamble = bytearray()
        while chunk := await response.read():
            for data in splitter.feed(chunk):
                events += 1
                turn.add(data)
            if not events and len(preamble) < MAX_EVENT_BYTES:
                preamble += chunk
            now = trio.current_time()
            if turn.ended:
                timeout.deadline = min(timeout.deadline, now + _AFTER_END)
            elif turn.progress > progress:
                progress = turn.progress
                if now >= renewal:
                    renewal = now + stall * _STALL_PRECISION
                    timeout.deadline = renewal + stall
            elif turn.finish_reason:
                timeout.deadline, renewal = min(timeout.deadline, now + _AFTER_FINISH), now
        if not events and preamble.lstrip().startswith((b"{", b"<")):
            turn.add(bytes(preamble))  # Not a stream: a whole completion, an error, or a web page.
            turn.ended = True
        elif not turn.ended and splitter.feed(b"\n\n") == [b"[DONE]"]:
            turn.ended = True

    def _encode(self, request: ModelRequest, history: History, most_images: int) -> list[bytes]:
        if request.output is not None:
            system = (
                f"{request.system}\n\nGive your final answer as JSON alone, following this schema:"
                f"\n{to_json(request.output).decode()}"
            )
            request = replace(request, system=system.lstrip())
        try:
            fields = self._body(request, history, most_images)
            return encode_body(fields | request.settings.extra_body)
        except PydanticSerializationError as error:
            raise RequestFailure(f"the request cannot be written as JSON: {error}") from None


async def _http_failure(response: Response) -> RequestFailure:
    """Return the failure for an HTTP error, from as much of its body as arrives promptly."""
    body = b""
    with trio.move_on_after(_AFTER_FINISH):
        while chunk := await response.read():
            if len(body := body + chunk) > _MAX_ERROR_BYTES:
                break
    return from_response(response.status, response.headers, body)
