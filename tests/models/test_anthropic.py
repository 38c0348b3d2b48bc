"""The Messages client, against a real server on loopback."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from callboard_actors.models.anthropic.stream import MessageAssembly
from callboard_actors.models.config import Profile
from callboard_actors.models.history import NO_RESULT, CallIds
from callboard_actors.models.http.sse import EventSplitter
from callboard_actors.models.names import choose_model, context_window
from callboard_actors.protocol.chat import (
    AssistantMessage,
    ContextOverflow,
    ModelError,
    Settings,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from callboard_bus.codec import decode, encode
from tests.models.endpoint import HANG, Response, error, in_order, serve
from tests.models.messages import message, sse, text, thinking, use
from tests.models.test_openai import ADD, HELLO, then

REDACTED = {"type": "redacted_thinking", "data": "opaque"}
CACHED = {"cache_control": {"type": "ephemeral"}}
OK = message(text("ok"))


@pytest.fixture
def served(models, home, monkeypatch):
    @asynccontextmanager
    async def served(*replies, config="prompt_caching = false"):
        (home / "config.toml").write_text(f"[endpoints.anthropic]\n{config}")
        async with serve(in_order(*replies)) as endpoint:
            monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url.removesuffix("/v1"))
            monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-secret")
            yield await models.get(choose_model("anthropic:m")), endpoint

    return served


async def test_a_request_and_its_reply(served):
    heard = []
    async with served(message(text("Adding."), use("add", a=1), use("now", "toolu_2"))) as (m, at):
        settings = Settings(seed=1, extra_body={"thinking": {"type": "adaptive"}})
        reply = await m.complete(
            replace(HELLO, tools=[ADD], settings=settings, on_text=heard.append)
        )
    [request] = at.requests
    assert request.target == "/v1/messages"
    assert request.headers["x-api-key"] == "sk-secret"
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert request.body == {
        "model": "m",
        "stream": True,
        "max_tokens": 16384,
        "system": [text("Be brief.")],
        "tools": [{"name": "add", "description": "Add.", "input_schema": ADD.parameters}],
        "messages": [{"role": "user", "content": [text("hello")]}],
        "thinking": {"type": "adaptive"},
    }
    assert (reply.text, heard, reply.extra) == ("Adding.", ["Add", "ing", "."], {})
    assert [(call.name, call.arguments) for call in reply.calls] == [("add", {"a": 1}), ("now", {})]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (10, 5)


blocks = st.one_of(
    st.builds(thinking, st.text(), st.text(min_size=1)),
    st.builds(text, st.text()),
    st.builds(use, st.just("f"), st.uuids().map(str), a=st.text()),
)


@given(st.lists(blocks, max_size=6), st.integers(1, 9))
def test_blocks_are_kept_whole_and_in_order_however_they_are_streamed(blocks, size):
    turn = MessageAssembly()
    for data in EventSplitter().feed(b"".join(message(REDACTED, *blocks, size=size).pieces)):
        turn.add(data)
    assert turn.finish("m", CallIds([]), Profile()).extra == {"content": [REDACTED, *blocks]}


async def test_thinking_goes_back_only_to_its_origin(served, models):
    turn = [thinking("hm"), REDACTED, text("So:"), thinking(""), use("add", a=1)]
    async with served(message(*turn), OK) as (model, endpoint):
        reply = decode(AssistantMessage, encode(await model.complete(HELLO)))
        request = then(HELLO, reply, ToolMessage(call_id="toolu_1", text="1"))
        await model.complete(request)
        await (await models.get("anthropic:other")).complete(request)
    own, other = (sent.body["messages"][1]["content"] for sent in endpoint.requests[1:])
    assert (own, other) == (turn, [text("So:"), use("add", a=1)])


async def test_thinking_that_no_longer_fits_its_conversation_is_left_out_from_then_on(served):
    stale = error(400, "messages.1.content.0: Invalid `signature` in `thinking` block.")
    old, new = (message(thinking(word), text("ok")) for word in ("old", "new"))
    async with served(old, stale, new) as (model, endpoint):
        request = HELLO
        for _ in range(3):
            request = then(request, await model.complete(request), UserMessage(text="more"))
    sent = [json.dumps(request.body["messages"]) for request in endpoint.requests[1:]]
    assert [("old" in body, "new" in body) for body in sent] == [(1, 0), (0, 0), (0, 1)]


async def test_results_come_first_and_nothing_is_blank(served):
    calls = (ToolCall(id="functions.add:0", name="add"), ToolCall(id="b", name="add"))
    history = [
        AssistantMessage(text=" "),
        UserMessage(text=""),
        AssistantMessage(calls=calls),
        UserMessage(text="also"),
        ToolMessage(call_id="functions.add:0", text=""),
    ]
    async with served(OK) as (model, endpoint):
        await model.complete(then(HELLO, *history))
    asked, called, answered = (m["content"] for m in endpoint.requests[0].body["messages"])
    assert asked == [text("hello"), text("(empty)")]
    assert called[0]["id"].isalnum()
    assert answered == [
        {"type": "tool_result", "tool_use_id": called[0]["id"], "content": [text("(no output)")]},
        {"type": "tool_result", "tool_use_id": "b", "content": [text(NO_RESULT)], "is_error": True},
        text("also"),
    ]


async def test_breakpoints_move_with_the_conversation_and_the_cache_is_priced(served):
    cached = message(text("ok"), cache_read_input_tokens=1000, cache_creation_input_tokens=100)
    async with served(cached, config="input_price = 2\noutput_price = 10") as (model, endpoint):
        request = HELLO
        for _ in range(3):
            request = then(request, reply := await model.complete(request), UserMessage(text="on"))
    bodies = [sent.body for sent in endpoint.requests]
    marked = [
        [at for at, sent in enumerate(body["messages"]) if "cache_control" in sent["content"][-1]]
        for body in bodies
    ]
    assert marked == [[0], [0, 2], [2, 4]]
    assert all(body["system"] == [text("Be brief.") | CACHED] for body in bodies)
    usage = reply.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (1110, 1000, 100)
    assert usage.cost == pytest.approx((10 * 2 + 1000 * 0.2 + 100 * 2.5 + 5 * 10) / 1e6)
    assert (usage + usage).cached_tokens == 2000


class Point(BaseModel):
    x: int


class Shape(BaseModel):
    points: list[Point] | None


class Bounded(BaseModel):
    x: int = Field(gt=0)


class Open(BaseModel):
    counts: dict[str, int]


class Tree(BaseModel):
    children: list["Tree"]


@pytest.mark.parametrize("cls", [Shape, Bounded, Open, Tree])
async def test_a_schema_is_always_described_and_enforced_where_it_can_be(served, cls):
    async with served(message(text("{}"))) as (model, endpoint):
        await model.complete(replace(HELLO, output=cls.model_json_schema()))
    body = endpoint.requests[0].body
    assert cls.__name__ in body["system"][0]["text"]
    if cls is Shape:
        schema = body["output_config"]["format"]["schema"]
        assert schema["additionalProperties"] is False
        assert schema["$defs"]["Point"]["additionalProperties"] is False
    else:
        assert "output_config" not in body


async def test_a_call_that_was_cut_off_is_not_run_and_goes_back_as_valid_json(served):
    cut = message(thinking("hm"), use("add") | {"input": '{"a": "1'}, reason="max_tokens")
    async with served(cut, OK) as (model, endpoint):
        reply = await model.complete(HELLO)
        await model.complete(then(HELLO, reply))
    assert reply.truncated and "cut off" in reply.calls[0].problem
    assert endpoint.requests[1].body["messages"][1]["content"] == [thinking("hm"), use("add")]


def failing(kind, words="no"):
    partial = message(text("par")).pieces[:4]
    return Response([*partial, sse("error", error={"type": kind, "message": words})])


@pytest.mark.parametrize(
    "broken",
    [failing("overloaded_error"), failing("api_error"), Response(message(text("par")).pieces[:-2])],
)
async def test_a_passing_failure_in_mid_stream_discards_the_turn_and_is_retried(served, broken):
    heard = []
    async with served(broken, OK) as (model, _):
        assert (await model.complete(replace(HELLO, on_text=heard.append))).text == "ok"
    assert heard == ["par", None, "ok"]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (failing("invalid_request_error", "bad"), "bad"),
        (failing("billing_error", "no credit"), "no credit"),
        (error(401, "wrong key sk-secret"), r"(?s)\[key\].*ANTHROPIC_API_KEY"),
        (message(text("I"), reason="refusal"), "refusal"),
        (message(thinking("hm", ""), reason="max_tokens"), "raise max_tokens"),
        (Response([b"data: [1]\n\n"]), "other than a message"),
    ],
)
async def test_a_lasting_failure_is_not_retried(served, reply, words):
    async with served(reply) as (model, endpoint):
        with pytest.raises(ModelError, match=words):
            await model.complete(HELLO)
    assert len(endpoint.requests) == 1


async def test_pings_are_not_tokens(served):
    config = "retries = 0\nfirst_token_timeout = 0.05"
    async with served(Response([sse("ping"), HANG]), config=config) as (model, _):
        with pytest.raises(ModelError, match="first_token_timeout"):
            await model.complete(HELLO)


@pytest.mark.parametrize(
    ("words", "window"),
    [
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000),
        ("This model's maximum context length is 8192 tokens. However, you sent 9000.", 8192),
        ("request (9000 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("Your input exceeds the context window of this model.", None),
    ],
)
async def test_an_overflow_is_told_from_other_errors(served, words, window):
    async with served(error(400, words)) as (model, _):
        with pytest.raises(ContextOverflow) as raised:
            await model.complete(HELLO)
    assert raised.value.window == window


async def test_a_named_endpoint_and_a_reply_that_is_not_streamed(models, home):
    whole = {"type": "message", "content": [text("hi"), use("add", a=1)], "stop_reason": "tool_use"}
    async with serve(lambda body: Response([json.dumps(whole).encode()])) as endpoint:
        config = f'[endpoints.lab]\napi = "anthropic"\nbase_url = "{endpoint.url}"'
        (home / "config.toml").write_text(config)
        reply = await (await models.get(choose_model("lab:m"))).complete(HELLO)
    assert (reply.text, reply.calls[0].arguments) == ("hi", {"a": 1})
    assert endpoint.requests[0].target == "/v1/messages"


def test_anthropic_itself_needs_a_key():
    with pytest.raises(ModelError, match="Set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL"):
        choose_model("anthropic:m")


def test_where_the_window_comes_from(home):
    assert (context_window("openai:m"), context_window("anthropic:m")) == (128_000, 200_000)
    config = "[model]\ncontext_window = 5000\n[endpoints.openai.models.big]\ncontext_tokens = 9000"
    (home / "config.toml").write_text(config)
    assert (context_window("openai:m"), context_window("openai:big")) == (5000, 9000)
