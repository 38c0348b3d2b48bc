import gzip
import itertools
import json
import ssl
import threading

import pytest
import trio
import trustme
from hypothesis import given
from hypothesis import strategies as st

from tests.builtin.support import module, serving
from tests.support import eventually

web, fetching = module("web", "tools/web"), module("web", "fetching")
is_permitted = module("web", "addresses").is_permitted
HTML = {"Content-Type": "text/html; charset=latin-1"}
HELLO = {"/": (200, {}, [b"hello"])}


@pytest.fixture
def configure(home):
    return lambda text: (home / "config.toml").write_text(f"[web]\n{text}")


@pytest.fixture
def fetch(configure):
    async def fetch(status, headers, chunks):
        configure('allow = ["127.0.0.1"]')
        with serving({"/a/b": (status, headers, chunks)}) as server:
            return (await web.web_fetch(f"{server.url}/a/b")).replace(server.url, "SITE")

    return fetch


# Addresses are only classified here. Nothing is sent to any of them.
@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.0.1"),
        *("100.64.0.1", "192.0.0.192", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%lo"),
        *("fd00::1", "fec0::1", "ff0e::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1"),
    ],
)
def test_addresses_that_are_not_public(address):
    assert not is_permitted("example.org", 80, address, ())


@given(st.ip_addresses(v=4), st.sampled_from(["::ffff:{}", "64:ff9b::{}"]))
def test_an_address_inside_another_is_judged_as_itself(ip, form):
    assert is_permitted("h", 80, form.format(ip), ()) == is_permitted("h", 80, str(ip), ())


def test_what_is_public_or_listed():
    assert all(is_permitted("h", 80, address, ()) for address in ("1.2.3.4", "2a00::1"))
    for entry in ("10.0.0.5", "10.0.0.0/8", "Wiki.Lab", "wiki.lab:80", "*.lab"):
        assert is_permitted("wiki.lab", 80, "10.0.0.5", [entry])
    for entry in ("10.0.0.6", "::/0", "lab", "wiki.lab:81", "*.ab", ""):
        assert not is_permitted("wiki.lab", 80, "10.0.0.5", [entry])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_before_any_request(host):
    with serving(HELLO) as server, pytest.raises(PermissionError, match=r"under \[web\]"):
        await web.web_fetch(f"http://{host}:{server.port}/")
    assert server.requests == []


async def test_each_redirect_is_judged(configure):
    with serving(HELLO) as inner, serving({"/": (302, {"Location": inner.url}, [])}) as outer:
        configure(f'allow = ["127.0.0.1:{outer.port}"]')
        with pytest.raises(PermissionError):
            await web.web_fetch(outer.url)
        assert (len(outer.requests), inner.requests) == (1, [])
        configure('allow = ["127.0.0.0/8"]')
        assert await web.web_fetch(outer.url) == "hello"


async def test_https_is_verified_against_the_name(configure, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    configure('allow = ["127.0.0.1"]')
    with serving(HELLO, tls) as server:
        assert await web.web_fetch(f"https://localhost:{server.port}") == "hello"
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            await web.web_fetch(f"https://127.0.0.1:{server.port}")
    assert server.requests == [(f"localhost:{server.port}", "/")]


async def test_html_becomes_markdown(fetch):
    page = b"<style>p{}</style><h1>Caf\xe9</h1><script>x()</script><p>A &amp; <a href=c>my_b</a>"
    assert await fetch(200, HTML, [page]) == "# Café\n\nA & [my_b](SITE/a/c)"
    assert await fetch(200, HTML, [b"<div>" * 3000 + b"deep"]) == "deep"


async def test_size_is_bounded(fetch):
    endless = await fetch(200, {}, itertools.repeat(b"x" * 65536))
    packed = await fetch(200, {"Content-Encoding": "gzip"}, [gzip.compress(b"x" * (20 << 20))])
    assert endless == packed == "x" * fetching.MAX_BYTES + "\n[Only the first 5 MiB were fetched.]"


async def test_time_is_bounded(fetch, mock_clock):
    reached, over = threading.Event(), threading.Event()

    def stall():
        reached.set()
        over.wait()
        yield b""

    async def let_time_pass():
        await eventually(reached.is_set)
        mock_clock.jump(fetching.TIMEOUT)

    mock_clock.rate = 1
    async with trio.open_nursery() as nursery:
        nursery.start_soon(let_time_pass)
        with pytest.raises(TimeoutError, match="within 30 s"):
            await fetch(200, {}, stall())
    over.set()


async def test_failures_are_put_in_words(fetch):
    assert "image/png, not text" in await fetch(200, {"Content-Type": "image/png"}, [b"\0"])
    with pytest.raises(ConnectionError, match="HTTP 404: gone"):
        await fetch(404, {}, [b"gone"])
    with pytest.raises(ConnectionError, match="redirects more than 10"):
        await fetch(301, {"Location": "b"}, [])
    with pytest.raises(ValueError, match="Only http and https"):
        await fetch(301, {"Location": "file:///nothing"}, [])


async def test_search(configure):
    with pytest.raises(LookupError, match="searxng_url"):
        await web.web_search("x")
    hits = [{"url": f"https://example.org/{n}", "title": f"T{n}", "content": "c"} for n in range(5)]
    pages = {"/search": (200, {}, [json.dumps({"results": hits}).encode()])}
    with serving(pages) as server:
        configure(f'searxng_url = "{server.url}/"')
        found = await web.web_search("a&b", max_results=2)
        assert found == "1. T0\nhttps://example.org/0\nc\n\n2. T1\nhttps://example.org/1\nc"
        assert server.requests[0][1] == "/search?q=a%26b&format=json"
        for status, cure in {403: "search.formats", 200: "Check searxng_url"}.items():
            pages["/search"] = status, HTML, [b"<p>No"]
            with pytest.raises(OSError, match=cure):
                await web.web_search("x")
