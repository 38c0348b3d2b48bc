"""The HTTP transport, against servers on loopback that send exact bytes."""

from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard_actors.models.config import ModelConfigError
from callboard_actors.models.http import transport
from callboard_actors.models.http.parser import MAX_HEADER_BYTES, ResponseParser
from callboard_actors.models.http.route import route_to
from callboard_actors.models.http.transport import HttpTransport
from callboard_actors.models.retry import RequestFailure
from callboard_bus import background
from tests.models.endpoint import Response, serve

pytestmark = pytest.mark.filterwarnings("error")

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"

REUSABLE = {
    "a length": SIZED,
    "chunks": CHUNKED + CHUNKS,
    "extensions and trailers": CHUNKED + b"5;a=b\r\nhello\r\n0\r\nRetry-After: 1\r\n\r\n",
    "a space after a chunk's size": CHUNKED + b"5 \r\nhello\r\n0\r\n\r\n",
    "interim responses": b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hint\r\nRetry-After: 1\r\n\r\n"
    + SIZED,
    "bare line feeds": SIZED.replace(b"\r", b""),
    "no reason phrase": SIZED.replace(b" OK", b""),
    "an empty header": SIZED.replace(OK, OK + b"Empty:\r\n"),
    "a folded header": SIZED.replace(OK, OK + b"Folded: a\r\n b\r\n"),
}
NOT_REUSABLE = {
    "a request to close": SIZED.replace(OK, OK + b"Connection: close\r\n"),
    "HTTP/1.0": SIZED.replace(b"1.1", b"1.0"),
    "a length and chunks": CHUNKED.replace(OK, OK + b"Content-Length: 1\r\n") + CHUNKS,
    "a second response": SIZED + SIZED,
    "bytes after the response": SIZED + b"?",
}


class RawServer:
    """Answers each request with the same bytes, and then closes the connection if told to."""

    def __init__(self, reply, closes):
        self.reply, self.closes = reply, closes
        self.connections = 0
        self.closed = trio.Event()

    async def converse(self, stream):
        self.connections += 1
        async with stream:
            with suppress(trio.BrokenResourceError):
                async for _ in stream:
                    await stream.send_all(self.reply)
                    if self.closes:
                        break
        self.closed.set()


@asynccontextmanager
async def raw(reply, closes=False, scheme="http"):
    server = RawServer(reply, closes)
    async with background() as nursery:
        listen = partial(trio.serve_tcp, server.converse, 0, host="127.0.0.1")
        [listener] = await nursery.start(listen)
        client = HttpTransport(
            f"{scheme}://127.0.0.1:{listener.socket.getsockname()[1]}/", {}, False
        )
        yield client, server
        client.close()


async def fetch(client, body=b"{}"):
    with await client.post(lambda: [body]) as response:
        received = b""
        while part := await response.read():
            received += part
    return response.status, received


@pytest.mark.parametrize("name", REUSABLE | NOT_REUSABLE)
async def test_a_connection_is_reused_only_after_a_clean_end(name):
    async with raw((REUSABLE | NOT_REUSABLE)[name]) as (client, server):
        assert [await fetch(client) for _ in range(2)] == [(200, b"hello")] * 2
    assert server.connections == (1 if name in REUSABLE else 2)


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(REUSABLE.values())), st.integers(1, 40))
def test_a_response_may_be_split_anywhere(reply, size):
    parser = ResponseParser()
    body = b"".join(parser.feed(reply[at : at + size]) for at in range(0, len(reply), size))
    assert (parser.status, body, parser.keep_alive, parser.error) == (200, b"hello", True, None)
    assert parser.headers.keys() <= {b"content-length", b"transfer-encoding", b"empty", b"folded"}


async def test_a_body_without_a_length_ends_with_the_connection():
    async with raw(OK + b"\r\nhello", closes=True) as (client, _):
        assert [await fetch(client) for _ in range(2)] == [(200, b"hello")] * 2


async def test_a_response_that_has_no_body_is_not_waited_for():
    async with raw(b"HTTP/1.1 204 No Content\r\n\r\n") as (client, _):
        assert await fetch(client) == (204, b"")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (b"", "without a response"),
        (OK + b"Content-Le", "without a response"),
        (SIZED[:-1], "before the end"),
        (CHUNKED + CHUNKS[:-5], "before the end"),
        (b"SSH-2.0-OpenSSH\r\n", "not valid HTTP"),
        (OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", "not valid HTTP"),
        (b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n", "another protocol"),
        (OK + b"Long: " + b"x" * 3 * MAX_HEADER_BYTES, "100 KiB of headers"),
        (OK + b"A: b\r\n" * MAX_HEADER_BYTES, "100 KiB of headers"),
        (b"HTTP/1.1 100 Go\r\n\r\n" * MAX_HEADER_BYTES, "100 KiB of headers"),
        (CHUNKED + b"0\r\nLong: " + b"x" * 3 * MAX_HEADER_BYTES, "100 KiB of headers"),
    ],
    ids=lambda value: value[:20],
)
async def test_an_invalid_or_incomplete_response_may_be_retried(reply, words):
    async with raw(reply, closes=True) as (client, _):
        with pytest.raises(RequestFailure, match=f"the connection broke .*{words}") as failure:
            await fetch(client)
    assert failure.value.transient


async def test_the_body_before_an_error_is_delivered():
    async with raw(CHUNKED + b"5\r\nhello\r\nnonsense\r\n") as (client, _):
        with await client.post(lambda: [b"{}"]) as response:
            assert await response.read() == b"hello"
            with pytest.raises(RequestFailure, match="not valid HTTP"):
                await response.read()


async def test_a_connection_that_the_server_closed_is_replaced():
    async with raw(SIZED, closes=True) as (client, server):
        await fetch(client)
        await server.closed.wait()
        assert await fetch(client) == (200, b"hello")


async def test_a_connection_that_was_idle_for_too_long_is_replaced(mock_clock):
    async with raw(SIZED) as (client, server):
        for seconds, connections in ((0, 1), (59, 1), (59, 1), (61, 2)):
            mock_clock.jump(seconds)
            await fetch(client)
            assert server.connections == connections


async def test_a_refusal_is_read_even_if_the_request_could_not_be_sent_whole():
    async with raw(SIZED.replace(b"200", b"413"), closes=True) as (client, _):
        assert await fetch(client, bytes(2**25)) == (413, b"hello")


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_cancelling_before_the_response_closes_the_connection(scheme):
    async with raw(b"", scheme=scheme) as (client, server):
        async with background() as nursery:
            nursery.start_soon(fetch, client)
            while not server.connections:
                await trio.lowlevel.checkpoint()
        await server.closed.wait()
    assert server.connections == 1


async def test_a_handshake_that_is_not_answered_times_out(monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_TIMEOUT", 0.05)
    async with raw(b"", scheme="https") as (client, _):
        with pytest.raises(RequestFailure, match=r"cannot connect \(no answer in") as failure:
            await fetch(client)
    assert failure.value.transient


async def test_a_large_request_and_response_cross_tls(certified):
    text = "x" * 2**22
    async with serve(lambda body: Response([body.encode()]), certified("127.0.0.1")) as endpoint:
        client = HttpTransport(endpoint.url, {}, False)
        assert await fetch(client, f'"{text}"'.encode()) == (200, text.encode())
        client.close()


async def test_a_certificate_for_another_host_is_refused(certified):
    async with serve(lambda body: "unsafe", certified("other.example")) as endpoint:
        with pytest.raises(RequestFailure, match="mismatch") as failure:
            await fetch(HttpTransport(endpoint.url, {}, False))
    assert not failure.value.transient and not endpoint.requests


@pytest.mark.parametrize(
    ("url", "target", "host"),
    [
        ("https://models.example/v1?a=b c", "/v1?a=b%20c", "models.example"),
        ("http://models.example:443/é", "/%C3%A9", "models.example:443"),
        ("http://[::1]:8000/v1", "/v1", "[::1]:8000"),
        ("http://bücher.example:8000/v1", "/v1", "xn--bcher-kva.example:8000"),
    ],
)
def test_the_start_of_a_request(url, target, host):
    assert route_to(url, {}, False).head.decode() == f"POST {target} HTTP/1.1\r\nHost: {host}\r\n"


@pytest.mark.parametrize("value", ["secret\r\nA: b", "secret\n", "secret\0", "secreté"])
def test_a_header_that_could_change_the_request_is_refused_and_not_shown(value):
    with pytest.raises(ModelConfigError, match="header x-api-key") as failure:
        route_to("http://127.0.0.1/", {"x-api-key": value}, False)
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("host", ["a b", "a..b"])
def test_an_invalid_host_is_refused(host):
    with pytest.raises(ModelConfigError, match="not a valid host"):
        route_to(f"http://{host}/", {}, False)


@pytest.mark.parametrize(
    "proxy", ["socks5://me:secret@127.0.0.1", "me:secret/@127.0.0.1", "http://"]
)
def test_an_unusable_proxy_is_refused_and_its_password_not_shown(proxies, proxy):
    proxies.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(ModelConfigError, match="Name an HTTP proxy") as failure:
        route_to("https://127.0.0.1/", {}, True)
    assert "secret" not in str(failure.value)


def test_a_tunnel_keeps_the_key_from_the_proxy_and_the_password_from_the_server(proxies):
    proxies.setenv("HTTPS_PROXY", "me:p%40ss@127.0.0.1:3128")
    route = route_to("https://127.0.0.1/v1", {"x-api-key": "secret"}, True)
    assert route.head == b"POST /v1 HTTP/1.1\r\nHost: 127.0.0.1\r\nx-api-key: secret\r\n"
    assert route.tunnel_head == (
        b"CONNECT 127.0.0.1:443 HTTP/1.1\r\nHost: 127.0.0.1:443\r\n"
        b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n"
    )
    assert "secret" not in repr(route)
