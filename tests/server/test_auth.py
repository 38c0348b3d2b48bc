import re

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import Headers

from callboard.server.api import ROUTES
from callboard.server.auth import LOOPBACK, check_request
from callboard.server.routing import MAX_BODY
from tests.server.support import status_and_code


@pytest.fixture
def anonymous_client(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        yield client


def test_it_listens_on_loopback(server):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", server.url)


def test_every_endpoint_needs_the_token(server, anonymous_client):
    paths = [(each.method, each.path.replace("{id}", "x")) for each in ROUTES]
    for method, path in [*paths, ("GET", "/v1/openapi.json"), ("GET", "/v1/nothing")]:
        assert status_and_code(anonymous_client.request(method, path)) == (401, "token_refused")
    for wrong in (
        "Bearer",
        f"Bearer {server.token}x",
        f"Basic {server.token}",
        "Bearer é".encode(),
    ):
        assert (
            anonymous_client.get("/v1/tasks", headers={"Authorization": wrong}).status_code == 401
        )
    assert anonymous_client.get("/v1/tasks", params={"token": server.token}).status_code == 401


@pytest.mark.parametrize("origin", ["https://example.org", "null", "http://127.0.0.1:1"])
def test_a_foreign_origin_is_refused_even_with_the_token(server, origin):
    before = server.get("/tasks?last=1")["tasks"]
    response = server.http.post("/tasks", json={"task": "a"}, headers={"Origin": origin})
    assert status_and_code(response) == (403, "origin_refused")
    assert not any(name.startswith("access-control") for name in response.headers)
    assert [t["id"] for t in server.get("/tasks?last=1")["tasks"]] == [t["id"] for t in before]


@pytest.mark.parametrize("host", ["example.org", "localhost.example.org", "a@localhost"])
def test_a_foreign_host_is_refused(server, anonymous_client, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert status_and_code(server.http.get("/tasks", headers=headers)) == (403, "host_refused")
    assert status_and_code(anonymous_client.get("/", headers=headers)) == (403, "host_refused")


def test_a_tunnel_may_change_the_port(server):
    headers = {"Host": "localhost:9", "Origin": "http://localhost:9"}
    assert server.http.get("/tasks", headers=headers).status_code == 200


def test_the_page_has_a_strict_policy_and_no_token(server, anonymous_client):
    page = anonymous_client.get("/")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "http" not in policy
    assert page.status_code == 200 and server.token not in page.text
    assert anonymous_client.get("/board/%2e%2e/guard.py").status_code == 404


def test_a_large_body_is_refused_whether_or_not_it_is_announced(server):
    body = b" " * (MAX_BODY + 1)
    assert status_and_code(server.http.post("/tasks", content=body)) == (413, "input_too_large")
    assert status_and_code(server.http.post("/tasks", content=iter([body]))) == (
        413,
        "input_too_large",
    )


TEXT = st.text(st.characters(max_codepoint=255), max_size=12)


@given(TEXT, st.sampled_from(LOOPBACK), TEXT)
def test_nothing_but_a_port_can_be_added_to_a_name(before, name, after):
    host = f"{before}{f'[{name}]' if ':' in name else name}{after}"
    headers = Headers({"host": host, "authorization": "Bearer t"})
    harmless = not before and re.fullmatch(r"(:[0-9]{1,5})?", after)
    assert (check_request(headers, "/v1/tasks", LOOPBACK, "t") is None) == bool(harmless)
