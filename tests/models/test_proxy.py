"""The HTTP transport through Tinyproxy, a real proxy, on loopback."""

import socket
import subprocess
from functools import partial

import pytest
import trio

from callboard_actors.models.http.transport import HttpTransport
from callboard_actors.models.retry import RequestFailure
from callboard_bus import background
from tests.models.endpoint import Response, serve
from tests.models.test_transport import fetch

pytestmark = pytest.mark.real


def hello(body):
    return Response([b"hel", b"lo"])


@pytest.fixture
def tinyproxy(tmp_path):
    """The port of a proxy that requires the user `me` and the password `word`."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    config = tmp_path / "tinyproxy.conf"
    config.write_text(f"Listen 127.0.0.1\nPort {port}\nBasicAuth me word\nLogLevel Info\n")
    with subprocess.Popen(["tinyproxy", "-d", "-c", config], stdout=subprocess.PIPE) as process:
        assert any(b"Accepting connections" in line for line in process.stdout)
        yield port
        process.kill()


async def relay(port, outer):
    """Pass a connection on to `port`, until either side closes it."""

    async def copy(source, sink):
        try:
            async for data in source:
                await sink.send_all(data)
        except trio.BrokenResourceError:
            pass
        nursery.cancel_scope.cancel()

    inner = await trio.open_tcp_stream("127.0.0.1", port)
    async with inner, trio.open_nursery() as nursery:
        nursery.start_soon(copy, inner, outer)
        nursery.start_soon(copy, outer, inner)


@pytest.mark.parametrize("proxy_scheme", ["http", "https"])
@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_requests_pass_through(tinyproxy, proxies, certified, scheme, proxy_scheme):
    tls, port = certified("127.0.0.1"), tinyproxy
    async with background() as nursery, serve(hello, tls if scheme == "https" else None) as server:
        if proxy_scheme == "https":  # Tinyproxy has no TLS of its own.
            listen = partial(trio.serve_ssl_over_tcp, host="127.0.0.1", https_compatible=True)
            [listener] = await nursery.start(listen, partial(relay, port), 0, tls)
            port = listener.transport_listener.socket.getsockname()[1]
        proxies.setenv(f"{scheme}_proxy", f"{proxy_scheme}://me:word@127.0.0.1:{port}")
        client = HttpTransport(server.url, {"x-api-key": "key"}, True)
        for _ in range(2 if scheme == "https" else 1):
            assert await fetch(client) == (200, b"hello")
        client.close()
    sent = server.requests[-1]
    assert (sent.target, sent.headers["x-api-key"], server.connections) == ("/v1", "key", 1)
    assert "proxy-authorization" not in sent.headers
    assert ("via" in sent.headers) == (scheme == "http")


@pytest.mark.parametrize(
    ("user", "host", "words"),
    [
        ("", "127.0.0.1", "the proxy refused the tunnel with HTTP 407"),
        ("me:word@", "other.example", "mismatch"),
    ],
)
async def test_a_tunnel_needs_a_password_and_a_valid_certificate(
    tinyproxy, proxies, certified, user, host, words
):
    proxies.setenv("HTTPS_PROXY", f"{user}127.0.0.1:{tinyproxy}")
    async with serve(hello, certified(host)) as server:
        with pytest.raises(RequestFailure, match=words):
            await fetch(HttpTransport(server.url, {}, True))
    assert not server.requests
