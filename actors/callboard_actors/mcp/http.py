"""Connects to a remote MCP server with the SDK's streamable HTTP and SSE transports.

This is the only module that uses private parts of the SDK (`PerRequestError`) and of its HTTP
client (`Response._content`). Neither has a public equivalent, and a test pins each.
"""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._per_request_error import PerRequestError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from ..protocol.specs import ServerSpec
from .errors import ServerFailed
from .stdio_rpc import MAX_MESSAGE

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CLOSE_TIMEOUT = 0.5


class BadResponse(PerRequestError):
    """An HTTP response with no usable message. It fails one request, but not the connection."""

    def __init__(self, problem: str, status: int) -> None:
        super().__init__(problem)
        self.status = status


class _Dispatcher(JSONRPCDispatcher[Any]):
    """A dispatcher that raises `ServerFailed` when its connection ends."""

    async def run(self, *arguments: Any, **options: Any) -> None:
        await super().run(*arguments, **options)
        raise ServerFailed("it closed the connection")


@asynccontextmanager
async def open_remote(spec: ServerSpec) -> AsyncIterator[JSONRPCDispatcher[Any]]:
    """Connect for the length of the block. The dispatcher raises `ServerFailed` if that ends."""
    client = _client(spec)
    async with AsyncExitStack() as stack:
        if spec.transport == "sse":
            transport = sse_client(
                spec.url,
                httpx_client_factory=lambda *_, **__: client,
                max_sse_event_size=MAX_MESSAGE,
            )
        else:
            transport = streamable_http_client(
                spec.url,
                http_client=await stack.enter_async_context(client),
                max_sse_event_size=MAX_MESSAGE,
                keep_open_on_network_error=True,
            )
        yield _Dispatcher(*await stack.enter_async_context(transport))


def address(spec: ServerSpec) -> str:
    """Return the server's URL without the parts that may contain a key."""
    url = urlsplit(spec.url)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def _client(spec: ServerSpec) -> httpx2.AsyncClient:
    async def check(response: httpx2.Response) -> None:
        body = await _read_within_limit(response)
        if problem := _problem(response, body, spec):
            raise BadResponse(problem, response.status_code)

    headers = httpx2.Headers(spec.headers)
    if spec.bearer_env:
        headers["Authorization"] = f"Bearer {_token(spec.bearer_env)}"
    return httpx2.AsyncClient(
        headers=headers,
        # Each call has its own deadline, and an event stream may be silent indefinitely.
        timeout=httpx2.Timeout(spec.startup_timeout, read=None),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        trust_env=httpx2.URL(spec.url).host not in _LOOPBACK,
        event_hooks={"request": [_limit_close_time], "response": [check]},
    )


async def _limit_close_time(request: httpx2.Request) -> None:
    """Limit the optional request that ends a session, so that a stuck server cannot delay exit."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(_CLOSE_TIMEOUT).as_dict()


def _token(variable: str) -> str:
    token = os.environ.get(variable, "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ServerFailed(f"set the variable {variable} to its bearer token, on one line")
    return token


async def _read_within_limit(response: httpx2.Response) -> bytes:
    """Read the body, unless it is an event stream, whose events the SDK limits itself.

    The bytes are counted after decoding, because `Content-Length` may be absent or may give the
    compressed size.
    """
    if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        return b""
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > MAX_MESSAGE:
                problem = f"its reply is over the limit of {MAX_MESSAGE} bytes"
                raise BadResponse(problem, response.status_code)
    response._content = bytes(body)  # The SDK's `aread` has no limit, and returns this instead.
    return response.content


def _problem(response: httpx2.Response, body: bytes, spec: ServerSpec) -> str:
    """Return what is wrong with a response that the SDK would hide or wait on, or else ""."""
    status = response.status_code
    answered = f"it answered HTTP {status} {response.reason_phrase}"
    if status in (401, 403):
        advice = (
            f"check the token in {spec.bearer_env}" if spec.bearer_env else "give it a `bearer_env`"
        )
        return f"{answered}: {advice}"
    if spec.transport == "sse":
        return answered if response.is_error else ""
    # A gateway's error may be JSON too, and says nothing of whether the tool ran.
    return answered if status == 429 or (status >= 500 and b'"jsonrpc"' not in body) else ""
