"""The embedded model, and the cache of its weights."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import psutil
import pytest
import trio

from callboard_actors.models.embedded import weights
from callboard_actors.models.embedded.convert import check_convertible
from callboard_actors.models.embedded.server import GetServerAddress
from callboard_actors.models.names import DEFAULT_LOCAL, choose_model
from callboard_actors.protocol.chat import (
    ContextOverflow,
    ModelError,
    ModelRequest,
    Settings,
    ToolDefinition,
    ToolMessage,
    UserMessage,
)


def offer(name, description, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    return ToolDefinition(name, description, schema)


TOOLS = [
    offer("add", "Add two numbers.", a="integer", b="integer"),
    offer("get_weather", "Get the weather in a city.", city="string"),
    offer("read_file", "Read a file.", path="string"),
]


def asking(text, **options):
    return ModelRequest("You are a careful lab assistant.", [UserMessage(text=text)], **options)


async def model_pid(system):
    [node] = [node for node in (await system.ps()).nodes if node.name.startswith("model-")]
    return node.pid


@pytest.mark.real
@pytest.mark.timeout(900)
async def test_it_calls_a_tool_and_reads_the_result(models):
    model = await models.get(choose_model("local"))
    request = asking("What is 17 plus 25?", tools=TOOLS)
    reply = await model.complete(request)
    [call] = reply.calls
    assert (call.name, call.arguments) == ("add", {"a": 17, "b": 25})
    assert reply.usage.output_tokens > 0
    messages = [*request.messages, reply, ToolMessage(call_id=call.id, text="42")]
    assert "42" in (await model.complete(replace(request, messages=messages))).text

    unit = {"type": "object", "properties": {"unit": {"enum": ["kelvin", "celsius"]}}}
    setter = ToolDefinition(
        "set_unit", "Set the unit of temperature.", {**unit, "required": ["unit"]}
    )
    [call] = (await model.complete(asking("Switch to celsius.", tools=[setter]))).calls
    assert call.arguments == {"unit": "celsius"}

    schema = offer("", "", city="string").parameters
    typed = await model.complete(asking("What is the capital of France?", output=schema))
    assert json.loads(typed.text)["city"] == "Paris"


@pytest.mark.real
@pytest.mark.timeout(900)
async def test_it_is_private_stops_when_cancelled_and_survives_a_kill(models, system):
    model = await models.get("local")
    endless = Settings(max_tokens=8000, extra_body={"ignore_eos": True})
    brief = asking("Say hello.", settings=Settings(max_tokens=4))
    with trio.CancelScope() as scope:
        await model.complete(asking("Count.", settings=endless, on_text=lambda _: scope.cancel()))
    with trio.fail_after(120):  # The one slot would be busy for far longer with 8,000 tokens.
        assert (await model.complete(brief)).text

    pid = await model_pid(system)
    assert {c.laddr.ip for c in psutil.Process(pid).net_connections()} == {"127.0.0.1"}
    access = await (await system.lookup(f"local:{DEFAULT_LOCAL}")).ask(GetServerAddress())
    async with httpx.AsyncClient(trust_env=False) as keyless:
        assert (await keyless.post(f"{access.url}/chat/completions", json={})).status_code == 401

    heard = []

    def kill_once(text):
        if not heard:
            os.kill(pid, signal.SIGKILL)
        heard.append(text)

    long = Settings(max_tokens=40, extra_body={"ignore_eos": True})
    assert (await model.complete(asking("Count.", settings=long, on_text=kill_once))).text
    assert None in heard and await model_pid(system) != pid


async def test_a_damaged_file_is_an_error_in_words(models, tmp_path):
    (path := tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0")
    with pytest.raises(ModelError, match=r"cannot load .*cut\.gguf"):
        await (await models.get(choose_model(f"local:{path}"))).complete(asking("hi"))


def test_a_model_is_made_once_and_never_seen_half_made(tmp_path, monkeypatch):
    made = []

    def download(source, target):
        made.append(source)
        target.write_text("half")
        if len(made) == 1:
            raise OSError("disk full")
        target.write_text("whole")

    monkeypatch.setenv("CALLBOARD_CACHE", str(tmp_path))
    monkeypatch.setattr(weights, "_download", download)
    with pytest.raises(OSError, match="disk full"):
        weights.fetch("org/m")
    with ThreadPoolExecutor() as pool:
        texts = set(pool.map(lambda _: weights.fetch("org/m").read_text(), range(8)))
    assert (texts, len(made)) == ({"whole"}, 2)


def test_choosing_among_a_repositorys_files():
    shards = ["m-f16-00001-of-00002.gguf", "m-f16-00002-of-00002.gguf"]
    files = ["README.md", "mmproj-Q4_K_M.gguf", "m-Q8_0.gguf", "m-Q4_K_M.gguf", *shards]
    assert weights.choose_files(files, "") == ["m-Q4_K_M.gguf"]
    assert weights.choose_files(files, "F16") == weights.choose_files(shards, "") == shards
    assert weights.choose_files(files, "Q2_K") == []


def test_another_architecture_is_not_converted(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(ModelError, match="holds no GGUF file"):
        check_convertible("org/m", tmp_path)


@pytest.mark.real
@pytest.mark.timeout(900)
@pytest.mark.parametrize("api", ["openai", "anthropic"])
async def test_each_client_makes_a_real_tool_call(models, system, monkeypatch, api):
    await (await models.get("local")).complete(asking("Hi.", settings=Settings(max_tokens=1)))
    access = await (await system.lookup(f"local:{DEFAULT_LOCAL}")).ask(GetServerAddress())
    monkeypatch.setenv(f"{api.upper()}_BASE_URL", access.url)
    monkeypatch.setenv(f"{api.upper()}_API_KEY", access.key)
    model = await models.get(choose_model(f"{api}:local"))
    request = asking("What is 17 plus 25?", tools=TOOLS, settings=Settings(max_tokens=60))
    reply = await model.complete(request)
    [call] = reply.calls
    assert (call.name, call.arguments) == ("add", {"a": 17, "b": 25})
    messages = [*request.messages, reply, ToolMessage(call_id=call.id, text="42")]
    answer = await model.complete(replace(request, messages=messages))
    assert "42" in answer.text
    assert answer.usage.input_tokens > answer.usage.cached_tokens > 0

    with pytest.raises(ContextOverflow) as raised:
        await model.complete(asking("one two " * 6000))
    assert raised.value.window == 8192
