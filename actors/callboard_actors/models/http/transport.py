"""Posts requests to one URL over a pool of HTTP/1.1 connections.

Like a transport of httpx, it handles a request and closes, and leaves retries and timeouts to its
caller. It is not built on httpx, whose parser, pool and import each cost more than the rest of a
turn. An idle connection is popped from a stack, so the cost does not grow with their number.
"""

import ssl
from collections.abc import Callable
from functools import cache
from typing import Self

import trio

from ..retry import RequestFailure
from .parser import ProtocolError, ResponseParser
from .route import Origin, Route, route_to
from .tcp import TcpStream

CONNECT_TIMEOUT = 15
"""The seconds in which TCP, any tunnel and TLS must all be set up."""
KEEP_ALIVE = 60
"""The seconds for which an idle connection may be reused."""

BodyWriter = Callable[[], list[bytes]]
"""Returns the parts of a request's body."""

_HEADERS = {
    "User-Agent": "callboard",
    "Content-Type": "application/json",
    "Accept-Encoding": "identity",
}
_BROKEN = (trio.BrokenResourceError, ProtocolError)


class HttpTransport:
    """A pool that posts JSON to `url`. It never queues: each request has its own connection."""

    def __init__(self, url: str, headers: dict[str, str], use_proxy: bool | None) -> None:
        self._route = route_to(url, _HEADERS | headers, use_proxy)
        self._idle: list[_Connection] = []

    async def post(self, write_body: BodyWriter) -> "Response":
        """Send a request, and return the response once its headers have arrived.

        The body is written when there is a connection, and freed as soon as it is sent, so a
        request that waits for a model does not hold it. Use the response in a `with` block. Every
        connection error is raised as `RequestFailure`.
        """
        connection = self._take_idle() or await _connect(self._route)
        try:
            await connection.send(_with_body(self._route.head, write_body()))
            await connection.receive_headers()
        except BaseException as error:
            connection.close()
            if isinstance(error, _BROKEN):
                raise _broken(error) from None
            raise
        return Response(connection, self._release)

    def close(self) -> None:
        """Close the idle connections."""
        while self._idle:
            self._idle.pop().close()

    def _take_idle(self) -> "_Connection | None":
        while self._idle:
            if not (connection := self._idle.pop()).is_stale():
                return connection
            connection.close()
        return None

    def _release(self, connection: "_Connection") -> None:
        if connection.finish_request():
            self._idle.append(connection)
        else:
            connection.close()


class Response:
    """A response whose body is still streaming. Leaving it before its end closes the connection."""

    def __init__(self, connection: "_Connection", release: Callable[["_Connection"], None]) -> None:
        self._connection, self._release = connection, release
        self.status = connection.parser.status
        self.headers = connection.parser.headers
        """The headers, keyed by lower-case name."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._release(self._connection)

    async def read(self) -> bytes:
        """Return the next part of the body, or b"" at its end. Raises `RequestFailure`."""
        try:
            return await self._connection.receive_body()
        except _BROKEN as error:
            raise _broken(error) from None


class _Connection:
    """A connection that carries one request at a time."""

    def __init__(self, tcp: TcpStream) -> None:
        self.parser = ResponseParser()
        self._tcp = tcp
        self._stream: trio.abc.Stream = tcp
        self._unread = b""
        self._is_sent = False
        self._expires = 0.0

    async def start_tls(self, peer: Origin) -> None:
        """Encrypt all further traffic, if the scheme of `peer` asks for it."""
        if peer.scheme == "https":
            self._stream = tls = trio.SSLStream(
                self._stream, _ssl_context(), server_hostname=peer.host, https_compatible=True
            )
            await tls.do_handshake()

    async def open_tunnel(self, head: bytes) -> None:
        await self.send(head + b"\r\n")
        await self.receive_headers()
        if (status := self.parser.status) >= 300:
            raise RequestFailure(f"the proxy refused the tunnel with HTTP {status}", transient=True)
        self.parser = ResponseParser()  # The old one would read the tunnel as a body.

    async def send(self, request: bytes) -> None:
        """Send a request. A server may refuse it and close early, and its response says why."""
        self.parser.expect_response()
        try:
            await self._stream.send_all(request)
            self._is_sent = True
        except trio.BrokenResourceError:
            self._is_sent = False

    async def receive_headers(self) -> None:
        parser = self.parser
        while not parser.status:
            if parser.error:
                raise parser.error
            self._unread = parser.feed(await self._stream.receive_some())

    async def receive_body(self) -> bytes:
        parser, body, self._unread = self.parser, self._unread, b""
        while not body and not parser.is_complete:
            if parser.error:
                raise parser.error
            body = parser.feed(await self._stream.receive_some())
        return body

    def finish_request(self) -> bool:
        """Start the idle time, and return whether the connection can carry another request."""
        self._unread, self._expires = b"", trio.current_time() + KEEP_ALIVE
        return self._is_sent and self.parser.keep_alive

    def is_stale(self) -> bool:
        """Return whether it was idle for too long, or the server has closed it or sent more."""
        return trio.current_time() > self._expires or self._tcp.is_readable()

    def close(self) -> None:
        self._tcp.close()


def _with_body(head: bytes, body: list[bytes]) -> bytes:
    return b"".join([head, b"Content-Length: %d\r\n\r\n" % sum(map(len, body)), *body])


async def _connect(route: Route) -> _Connection:
    peer = route.proxy or route.server
    try:
        with trio.fail_after(CONNECT_TIMEOUT):
            connection = _Connection(await TcpStream.connect(peer.host, peer.port))
            try:
                await connection.start_tls(peer)
                if route.tunnel_head:
                    await connection.open_tunnel(route.tunnel_head)
                    await connection.start_tls(route.server)
            except BaseException:
                connection.close()
                raise
    except trio.TooSlowError:
        reason = f"no answer in {CONNECT_TIMEOUT} s"
    except (OSError, *_BROKEN) as error:
        reason = str(cause := _root_cause(error))
        if isinstance(cause, ssl.SSLCertVerificationError):
            cure = "set SSL_CERT_FILE to the certificate of its authority"
            raise RequestFailure(f"{reason}; {cure}") from None
    else:
        return connection
    suspect = "are the proxy and the server" if route.proxy else "is the server"
    raise RequestFailure(f"cannot connect ({reason}); {suspect} running?", transient=True)


@cache
def _ssl_context() -> ssl.SSLContext:
    """Return the shared TLS context. Loading its certificates takes tens of milliseconds."""
    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    context.set_alpn_protocols(["http/1.1"])
    return context


def _broken(error: BaseException) -> RequestFailure:
    reason = str(_root_cause(error)) or "the server closed it"
    return RequestFailure(f"the connection broke ({reason})", transient=True)


def _root_cause(error: BaseException) -> BaseException:
    if isinstance(error, BaseExceptionGroup):
        return _root_cause(error.exceptions[0])
    return _root_cause(error.__cause__) if error.__cause__ else error
