"""The Chat Completions client, against a real server on loopback."""

import json
import socket
import ssl
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import trio
import trustme

from callboard_actors.models.history import NO_RESULT
from callboard_actors.models.http.route import proxy_for
from callboard_actors.models.http.transport import _ssl_context
from callboard_actors.protocol.chat import (
    AssistantMessage,
    ModelError,
    ModelRequest,
    Settings,
    ToolDefinition,
    ToolMessage,
    Usage,
    UserMessage,
)
from tests.models.endpoint import (
    DONE,
    DROP,
    HANG,
    Response,
    delta,
    error,
    event,
    fragment,
    in_order,
    serve,
    turn,
)

pytestmark = pytest.mark.filterwarnings("error")

ADD = ToolDefinition("add", "Add.", {"type": "object", "properties": {"a": {"type": "integer"}}})
HELLO = ModelRequest("Be brief.", [UserMessage(text="hello")])
SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer"}}}
AT_ONCE = {"retry-after": "0"}


@pytest.fixture
def served(models, home, monkeypatch):
    @asynccontextmanager
    async def served(*replies, config=""):
        (home / "config.toml").write_text(f"[endpoints.openai]\n{config}")
        async with serve(in_order(*replies)) as endpoint:
            monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url + "/")
            monkeypatch.setenv("OPENAI_API_KEY", "sk-secret\n")
            yield await models.get("openai:org/m:1"), endpoint

    return served


def then(request, *messages):
    return replace(request, messages=[*request.messages, *messages])


async def test_a_turn_with_calls_and_the_turn_after(served):
    prices = 'input_price = 2\noutput_price = 1\nmodels."org/m:1".output_price = 10'
    first = turn("one\u2028 moment", [("add", {"a": 1}), ("add", {"a": 2})])
    async with served(first, "3", config=prices) as (model, endpoint):
        heard = []
        settings = Settings(temperature=0, seed=7, extra_body={"top_k": 1, "stream_options": None})
        request = replace(HELLO, tools=[ADD], settings=settings, on_text=heard.append)
        reply = await model.complete(request)
        assert heard == ["one\u2028", " ", "moment"]
        assert reply.usage == Usage(input_tokens=10, output_tokens=5, cost=70e-6, calls=1)
        failed = ToolMessage(call_id="call_1", text="no", is_error=True)
        assert (await model.complete(then(request, reply, failed))).text == "3"

    sent = endpoint.requests[1]
    assert (sent.target, endpoint.connections) == ("/v1/chat/completions", 1)
    assert sent.headers["authorization"] == "Bearer sk-secret"
    system, user, assistant, *results = sent.body.pop("messages")
    assert (system["content"], user["content"]) == ("Be brief.", "hello")
    assert [json.loads(c["function"]["arguments"])["a"] for c in assistant["tool_calls"]] == [1, 2]
    assert [(r["tool_call_id"], r["content"]) for r in results] == [
        ("call_0", f"Error: {NO_RESULT}"),
        ("call_1", "Error: no"),
    ]
    assert sent.body.pop("tools")[0]["function"]["parameters"] == ADD.parameters
    assert sent.body == {
        "model": "org/m:1",
        "stream": True,
        "temperature": 0,
        "seed": 7,
        "top_k": 1,
    }


async def test_broken_arguments_go_back_as_valid_json(served):
    async with served(Response([fragment("add", '{"a": "x'), DONE])) as (model, endpoint):
        await model.complete(then(HELLO, await model.complete(HELLO)))
    assert (
        endpoint.requests[1].body["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"
    )


async def test_reasoning_state_goes_back_to_its_own_model_only(served, models):
    thought, signed = {"type": "reasoning.text", "index": 0}, {"google": {"thought_signature": "s"}}
    sealed = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in "xy"]
    pieces = [
        delta(reasoning_content="a", reasoning_details=[{**thought, "text": "a"}]),
        delta(reasoning_content="b", reasoning_details=[{**thought, "text": "b", "signature": ""}]),
        delta(reasoning_content=None, reasoning_details=[{**thought, "signature": "S"}, *sealed]),
        fragment("add", "{}", id="c", extra_content=signed),
        DONE,
    ]
    async with served(Response(pieces)) as (model, endpoint):
        reply = AssistantMessage.model_validate((await model.complete(HELLO)).model_dump())
        await model.complete(then(HELLO, reply))
        await (await models.get("openai:other")).complete(then(HELLO, reply))
    own, other = (request.body["messages"][2] for request in endpoint.requests[1:])
    assert own.pop("reasoning_content") == "ab"
    assert own.pop("reasoning_details") == [{**thought, "text": "ab", "signature": "S"}, *sealed]
    assert own["tool_calls"][0].pop("extra_content") == signed
    assert own == other


@pytest.mark.parametrize("ending", [[DROP], [], [event({"error": {"type": "overloaded_error"}})]])
async def test_a_partial_turn_is_discarded_and_asked_for_again(served, ending):
    async with served(Response([delta(content="half"), *ending]), "whole") as (model, _):
        heard = []
        reply = await model.complete(replace(HELLO, on_text=heard.append))
    assert (reply.text, heard) == ("whole", ["half", None, "whole"])
    assert reply.queued > 0 and reply.seconds > 0


@pytest.mark.parametrize(
    ("response", "attempts", "words"),
    [
        (error(503, "busy", AT_ONCE), 3, "HTTP 503: busy\nGave up after 3 attempts"),
        (error(400, "too long"), 1, "HTTP 400: too long"),
        (error(401, "bad key sk-secret"), 1, r"bad key \[key\]\nCheck the key in OPENAI_API_KEY"),
        (error(404), 1, "ends in /v1"),
        (error(429, headers={"retry-after": "86400"}), 1, "wait of 86400 s"),
        (error(200, "no", code=400), 1, "HTTP 400: no"),
        (Response([b"<html>Sign in</html>"]), 1, "other than a chat completion: <html>"),
        (Response([b"x" * 50_000] * 9, 400), 1, "HTTP 400: x{900,1000}$"),
    ],
)
async def test_only_what_may_pass_is_retried(served, response, attempts, words):
    async with served(response, config="retries = 2") as (model, endpoint):
        with pytest.raises(ModelError, match=words) as failure:
            await model.complete(HELLO)
    assert len(endpoint.requests) == attempts and endpoint.url in str(failure.value)


async def test_a_server_that_is_not_there(models, home):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        (home / "config.toml").write_text(f"[endpoints.lab]\nbase_url = '{url}'\nretries = 0")
        with pytest.raises(ModelError, match="cannot connect"):
            await (await models.get("lab:m")).complete(HELLO)


async def test_https_checks_the_certificate(models, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with serve(lambda body: "safe", context) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        with pytest.raises(ModelError, match="set SSL_CERT_FILE"):
            await (await models.get("openai:before")).complete(HELLO)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        _ssl_context.cache_clear()
        model = await models.get("openai:after")
        assert [(await model.complete(HELLO)).text for _ in range(2)] == ["safe", "safe"]
    assert (len(endpoint.requests), endpoint.connections) == (2, 2)


class Chatter:
    """A body that goes on for ever and says nothing."""

    def __init__(self, first):
        self.pieces = [first]

    def __aiter__(self):
        return self

    async def __anext__(self):
        await trio.sleep(0.01)
        return self.pieces.pop() if self.pieces else b":\n\n" + delta(content="")


@pytest.mark.parametrize(
    ("first", "limit"),
    [(delta(role="assistant"), "first_token_timeout"), (delta(content="a"), "stall_timeout")],
)
async def test_keep_alives_do_not_hide_a_stall(served, first, limit):
    async with served(Response(Chatter(first)), config=f"retries = 0\n{limit} = 0.1") as (model, _):
        with pytest.raises(ModelError, match=limit):
            await model.complete(HELLO)


async def test_steady_tokens_may_take_longer_than_any_timeout(served, mock_clock):
    send, pieces = trio.open_memory_channel(1)
    later = [DONE, *[delta(content="a")] * 9]

    def on_text(text):
        mock_clock.jump(100)
        send.send_nowait(later.pop())
        if not later:
            send.close()

    send.send_nowait(delta(content="a"))
    async with served(Response(pieces), config="retries = 0") as (model, _):
        assert (await model.complete(replace(HELLO, on_text=on_text))).text == "a" * 10


@pytest.mark.parametrize(
    "pieces",
    [
        [delta(content="a"), DONE, HANG],
        [delta(content="a"), DONE, DROP],
        [delta(content="a"), DONE.strip()],
        [b'{"choices": [{"message"', b': {"content": "a"}}]}'],
    ],
)
async def test_a_whole_turn_counts_however_the_response_ends(served, pieces):
    async with served(Response(pieces), config="retries = 0") as (model, _):
        assert (await model.complete(HELLO)).text == "a"


async def test_cancelling_closes_the_request(served):
    async with served(Response([delta(content="a"), HANG]), "next") as (model, endpoint):
        with trio.CancelScope() as scope:
            await model.complete(replace(HELLO, on_text=lambda text: scope.cancel()))
        await endpoint.hung_up.wait()
        assert (await model.complete(HELLO)).text == "next"


async def test_hundreds_of_requests_are_in_flight_at_once_and_reuse_connections(served):
    async with served() as (model, endpoint):
        for wave in (1, 2):
            everyone = trio.Event()

            async def reply(body, everyone=everyone, total=150 * wave):
                if len(endpoint.requests) == total:
                    everyone.set()
                await everyone.wait()
                return "hi"

            endpoint.reply = reply
            async with trio.open_nursery() as nursery:
                for _ in range(150):
                    nursery.start_soon(model.complete, HELLO)
    assert endpoint.connections == 150


async def test_a_typed_answer_leaves_room_for_calls(served):
    async with served(turn(calls=[("add", {})]), "It is 3.", '{"sum": 3}') as (model, endpoint):
        request = replace(HELLO, tools=[ADD], output=SCHEMA)
        calling = await model.complete(request)
        answer = await model.complete(then(request, calling))
        assert (answer.text, answer.usage.calls) == ('{"sum": 3}', 2)
        assert (await model.complete(request)).usage.calls == 1
    first, _, last, _ = (request.body for request in endpoint.requests)
    assert '"sum"' in first["messages"][0]["content"] and "response_format" not in first
    assert last["response_format"]["json_schema"]["schema"] == SCHEMA and "tools" not in last


@pytest.mark.parametrize(
    ("host", "switch", "proxied"),
    [
        ("models.example", None, True),
        ("models.example", False, False),
        ("gpu.cluster.example:8000", True, False),
        ("192.0.2.9:8000", None, False),
        ("198.51.100.1", None, True),
        ("localhost:8000", None, False),
        ("[::1]:8000", None, False),
        ("127.0.0.1", True, True),
    ],
)
def test_which_requests_would_go_through_a_proxy(proxies, host, switch, proxied):
    proxies.setenv("HTTP_PROXY", "http://proxy.example")
    proxies.setenv("NO_PROXY", ".cluster.example, 192.0.2.0/24")
    assert bool(proxy_for(f"http://{host}/v1", switch)) == proxied


@pytest.mark.parametrize(("config", "answer"), [("", "direct"), ("proxy = true", "proxied")])
async def test_the_proxy_switch(served, proxies, config, answer):
    async with serve(lambda body: "proxied") as proxy:
        proxies.setenv("HTTP_PROXY", proxy.url)
        async with served("direct", config=config) as (model, _):
            assert (await model.complete(HELLO)).text == answer
