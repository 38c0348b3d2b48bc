"""A pool of HTTP connections to one URL, whose cost does not grow with their number.

This module uses httpcore, the transport under httpx, but neither httpx's client nor httpcore's
pooling. That pool scans every connection for every request, and with a few hundred connections the
scan costs more than the rest of a turn. Here an idle connection is popped from a stack. Importing
httpx would also load its command line.
"""

import ipaddress
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

import httpcore
import trio

from ..config import ModelConfigError
from ..retry import RequestFailure

_CONNECT_TIMEOUT = 15
_KEEP_ALIVE = 60
_CONNECTION_ERRORS = (
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.TimeoutException,
)


class Response(NamedTuple):
    """An HTTP response whose body is still streaming."""

    status: int
    headers: dict[bytes, bytes]
    """The headers, keyed by lower-case name."""
    chunks: AsyncIterator[bytes]


class Connections:
    """A pool that posts JSON to `url`. It never queues: each request has its own connection."""

    def __init__(self, url: str, headers: dict[str, str], proxy: bool | None) -> None:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        target = quote(parts.path + (f"?{parts.query}" if parts.query else ""), safe="/%?&=:@+,;")
        self._url = httpcore.URL(scheme=parts.scheme, host=host, port=parts.port, target=target)
        self._headers = [
            (b"Host", parts.netloc.encode("idna")),
            (b"User-Agent", b"callboard"),
            (b"Content-Type", b"application/json"),
            (b"Accept-Encoding", b"identity"),
            *((name.encode(), value.encode()) for name, value in headers.items()),
        ]
        through = proxy_for(url, proxy)
        self._factory = httpcore.AsyncConnectionPool(
            ssl_context=_ssl_context() if parts.scheme == "https" else None,
            proxy=_proxy(through) if through else None,
            keepalive_expiry=_KEEP_ALIVE,
        )
        self._idle: list[httpcore.AsyncConnectionInterface] = []

    @asynccontextmanager
    async def post(self, body: bytes) -> AsyncIterator[Response]:
        """Send `body`. Leaving the block before the response ends closes the connection.

        Every connection error is raised as `RequestFailure`.
        """
        request = httpcore.Request(
            b"POST",
            self._url,
            headers=[*self._headers, (b"Content-Length", b"%d" % len(body))],
            content=body,
            extensions={"timeout": {"connect": _CONNECT_TIMEOUT}},
        )
        connection = await self._take()
        chunks: AsyncIterator[bytes] | None = None
        try:
            response = await connection.handle_async_request(request)
            chunks = response.aiter_stream()
            headers = {name.lower(): value for name, value in response.headers}
            yield Response(response.status, headers, chunks)
            await response.aclose()
        except _CONNECTION_ERRORS as error:
            raise _failure(error) from None
        finally:
            if connection.is_available():
                self._idle.append(connection)
            else:
                await _discard(connection, chunks)

    async def aclose(self) -> None:
        while self._idle:
            await _discard(self._idle.pop())

    async def _take(self) -> httpcore.AsyncConnectionInterface:
        while self._idle:
            if not (connection := self._idle.pop()).has_expired():
                return connection
            await _discard(connection)
        return self._factory.create_connection(self._url.origin)


def proxy_for(url: str, wanted: bool | None) -> str | None:
    """Return the proxy that the environment names for `url`. NO_PROXY may hold CIDR ranges."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    local = host == "localhost" or _is_within(host, ("127.0.0.0/8", "::1"))
    if wanted is False or (wanted is None and local):
        return None
    from urllib import request

    proxies = request.getproxies_environment()
    exempt = proxies.get("no", "").split(",")
    if request.proxy_bypass(parts.netloc) or _is_within(host, exempt):
        return None
    return proxies.get(parts.scheme) or proxies.get("all")


def _is_within(host: str, networks: Iterable[str]) -> bool:
    for network in networks:
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return True
    return False


def _proxy(url: str) -> httpcore.Proxy:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.scheme not in ("http", "https"):
        raise ModelConfigError(
            f"A {parts.scheme} proxy cannot carry model calls. Name an HTTP proxy in HTTPS_PROXY, "
            "or set `proxy = false` for the endpoint."
        )
    auth = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return httpcore.Proxy(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", auth=auth)


@cache
def _ssl_context() -> ssl.SSLContext:
    """Return the shared TLS context. Loading its certificates takes tens of milliseconds."""
    return httpcore.default_ssl_context()


def _failure(error: Exception) -> RequestFailure:
    cause: BaseException = error
    while cause.__cause__ and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__
    reason = str(cause) or type(error).__name__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return RequestFailure(f"{reason}; set SSL_CERT_FILE to the certificate of its authority")
    if isinstance(error, httpcore.ConnectError | httpcore.ConnectTimeout):
        return RequestFailure(f"cannot connect ({reason}); is the server running?", transient=True)
    return RequestFailure(f"the connection broke ({reason})", transient=True)


async def _discard(
    connection: httpcore.AsyncConnectionInterface, chunks: AsyncIterator[bytes] | None = None
) -> None:
    with trio.CancelScope(shield=True), suppress(*_CONNECTION_ERRORS):
        await connection.aclose()
        if chunks:  # Reading into the closed socket unwinds httpcore's nested generators.
            async for _ in chunks:
                pass
