"""An HTTP GET with limits on time, size and redirects.

The host name is resolved once for each request, and the connection goes to the same address that
was checked. Neither a redirect nor DNS rebinding can therefore bypass the check. No proxy is used,
for the same reason.
"""

import socket
import zlib
from collections.abc import Callable
from typing import NamedTuple

import httpx
import trio

MAX_BYTES = 5 << 20
MAX_REDIRECTS = 10
TIMEOUT = 30

_HEADERS = {"User-Agent": "callboard", "Accept": "*/*", "Accept-Encoding": "gzip"}
_TIMEOUTS = {"connect": 10}

AddressFilter = Callable[[str, int, str], bool]
"""A function that takes a host, a port and an address of that host, and says whether to connect."""


class FetchedPage(NamedTuple):
    """The final response to a GET, after redirects."""

    url: str
    status: int
    media_type: str
    charset: str | None
    body: bytes
    truncated: bool
    """Whether the body was cut at `MAX_BYTES`."""


async def get(url: str, is_allowed: AddressFilter) -> FetchedPage:
    """Fetch a URL. A response with an HTTP error status is returned like any other.

    Raises `OSError` or `ValueError`, with a message that a model can act on.
    """
    try:
        with trio.move_on_after(TIMEOUT):
            return await _follow_redirects(httpx.URL(url.strip()), is_allowed)
    except httpx.InvalidURL as error:
        raise ValueError(f"The URL is not valid: {error}") from None
    except (httpx.HTTPError, socket.gaierror, zlib.error) as error:
        raise ConnectionError(f"The page could not be fetched: {_reason(error)}") from None
    raise TimeoutError(f"The page did not arrive within {TIMEOUT} s.")


def _reason(error: BaseException) -> str:
    """Return the first message in a chain of errors. TLS and socket errors have empty wrappers."""
    cause = error.__cause__ or error.__context__
    return str(error) or (_reason(cause) if cause else type(error).__name__)


async def _follow_redirects(url: httpx.URL, is_allowed: AddressFilter) -> FetchedPage:
    for _ in range(MAX_REDIRECTS + 1):
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("Only http and https URLs are fetched, such as https://example.org/.")
        async with await trio.to_thread.run_sync(httpx.AsyncHTTPTransport) as transport:
            response = await _request(transport, url, is_allowed)
            if not response.has_redirect_location:
                return await _read(response, url)
        url = url.join(response.headers["Location"])
    raise ConnectionError(f"The page redirects more than {MAX_REDIRECTS} times.")


async def _request(
    transport: httpx.AsyncHTTPTransport, url: httpx.URL, is_allowed: AddressFilter
) -> httpx.Response:
    """Send the request to the first permitted address of the host that accepts a connection."""
    host, port = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
    found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in found]
    failure: Exception = PermissionError(
        f"{host} is at {addresses[0]}, a private address. The user can permit it by listing "
        f'"{host}" in `allow` under [web] in config.toml.'
    )
    for address in (address for address in addresses if is_allowed(host, port, address)):
        request = httpx.Request(
            "GET",
            url.copy_with(host=address),
            headers={"Host": url.netloc.decode(), **_HEADERS},
            extensions={"sni_hostname": host, "timeout": _TIMEOUTS},
        )
        if url.userinfo:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        try:
            return await transport.handle_async_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            failure = error
    raise failure


async def _read(response: httpx.Response, url: httpx.URL) -> FetchedPage:
    received = bytearray()
    try:
        async for chunk in response.aiter_raw():
            received += chunk
            if len(received) > MAX_BYTES:
                await response.aclose()  # The next read fails, which unwinds httpx's generators.
    except httpx.TransportError:
        if len(received) <= MAX_BYTES:
            raise
    body = bytes(received)
    if response.headers.get("Content-Encoding", "").lower() == "gzip":  # httpx would set no limit.
        body = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, MAX_BYTES + 1)
    return FetchedPage(
        url=str(url.copy_with(userinfo=b"")),
        status=response.status_code,
        media_type=response.headers.get("Content-Type", "").partition(";")[0].strip().lower(),
        charset=response.charset_encoding and response.encoding,
        body=body[:MAX_BYTES],
        truncated=max(len(body), len(received)) > MAX_BYTES,
    )
