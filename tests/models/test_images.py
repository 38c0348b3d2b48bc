"""Images, from a tool to each kind of model."""

import json
from base64 import b64encode
from contextlib import asynccontextmanager

import mcp_types as types
import pytest
from hypothesis import given
from hypothesis import strategies as st

import callboard
from callboard.sdk import Image
from callboard_actors.mcp.results import from_reply
from callboard_actors.models.history import limit_images
from callboard_actors.protocol.chat import MAX_IMAGE_BYTES, ToolMessage, images_in
from callboard_bus.codec import pack
from tests.manual import blocks
from tests.models.endpoint import error, in_order, serve, turn
from tests.models.messages import message, text, use

PIXELS = b"the pixels of a picture"
PNG = b"\x89PNG\r\n\x1a\n" + PIXELS
BASE64 = b64encode(PNG).decode()
DESCRIBED = f"[image: image/png, {len(PNG)} bytes]"


def plot() -> Image:
    """Plot."""
    return Image(PNG)


def report() -> dict:
    """Report."""
    return {"peak": 3, "figures": [Image(b"\xff\xd8\xff")]}


@pytest.fixture
def running(home, monkeypatch, tmp_path):
    @asynccontextmanager
    async def running(api, *replies, config=""):
        monkeypatch.chdir(tmp_path)
        async with serve(in_order(*replies)) as endpoint:
            lab = f'[endpoints.lab]\napi = "{api}"\nbase_url = "{endpoint.url}"\n{config}'
            (home / "config.toml").write_text(lab)
            async with callboard.open_runtime() as runtime:
                yield runtime, endpoint.requests

    return running


async def test_chat_completions_gets_them_after_the_results_and_only_the_model_does(running, home):
    both = turn(calls=[("plot", {}), ("report", {})])
    async with running("openai", both, "seen") as (runtime, requests):
        conversation = await runtime.open_conversation(model="lab:m", tools=[plot, report])
        task = await conversation.start("look")
        shown = [event async for event in task.events()]
        shown += [await task.show(), await conversation.history()]
        await conversation.send("again")
    first, second, pictures = requests[1].body["messages"][-3:]
    assert (first["role"], first["content"], pictures["role"]) == ("tool", DESCRIBED, "user")
    assert json.loads(second["content"]) == {"peak": 3, "figures": ["[image: image/jpeg, 3 bytes]"]}
    urls = [part["image_url"]["url"] for part in pictures["content"] if "image_url" in part]
    assert urls == [f"data:image/png;base64,{BASE64}", "data:image/jpeg;base64,/9j/"]
    assert requests[2].body["messages"][:-2] == requests[1].body["messages"]
    assert DESCRIBED in json.dumps(shown) and BASE64[:20] not in json.dumps(shown)
    assert sum(file.read_bytes().count(PIXELS) for file in home.rglob("*.db")) == 1


async def test_messages_gets_them_inside_the_result(running):
    async with running("anthropic", message(use("plot")), message(text("seen"))) as (runtime, sent):
        assert (await runtime.run("look", model="lab:m", tools=[plot])).answer == "seen"
    [result] = sent[1].body["messages"][-1]["content"]
    source = {"type": "base64", "media_type": "image/png", "data": BASE64}
    assert result["content"] == [text(DESCRIBED), {"type": "image", "source": source}]


@pytest.mark.parametrize("known", [True, False])
async def test_a_model_without_vision_gets_a_description(running, known):
    refusal = [] if known else [error(400, "image_url is only supported by certain models.")]
    replies, config = [turn(calls=[("plot", {})]), *refusal, "blind"], "vision = false" * known
    async with running("openai", *replies, config=config) as (runtime, requests):
        assert (await runtime.run("look", model="lab:m", tools=[plot])).answer == "blind"
    last = requests[-1].body["messages"][-1]
    assert last["role"] == "tool" and DESCRIBED in last["content"] and "cannot" in last["content"]
    assert len(requests) == len(replies)


@pytest.mark.parametrize("structured", [None, {"peak": 3}])
def test_an_mcp_servers_images_are_carried_and_bad_ones_described(structured):
    content = [types.ImageContent(data=data, mime_type="image/x") for data in (BASE64, "AAAA", "A")]
    result = from_reply(types.CallToolResult(content=content, structured_content=structured))
    assert images_in(pack(result.value)) == (Image(PNG),)
    assert result.value[0] == (structured or result.text)
    assert result.text.startswith(DESCRIBED) and result.text.count("not shown") == 2


def test_the_documented_tool(tmp_path):
    exec(blocks("docs/models.md", "python")[0], names := {})
    (path := tmp_path / "a.png").write_bytes(PNG)
    assert images_in(pack(names["spectrum"](str(path)))) == (Image(PNG),)


def test_what_is_not_a_usable_image_is_refused(tmp_path):
    (path := tmp_path / "a.PNG").write_bytes(PNG.ljust(MAX_IMAGE_BYTES))
    assert len(Image(path).base64()) == 5 * 2**20
    path.write_bytes(PNG.ljust(MAX_IMAGE_BYTES + 1))
    with pytest.raises(ValueError, match=r"at most 3\.75 MiB"):
        Image(str(path))
    with pytest.raises(ValueError, match="PNG, JPEG, GIF or WebP"):
        Image(b"<svg/>")


@given(st.lists(st.integers(0, 8), max_size=12))
def test_a_request_carries_only_the_newest_images(counts):
    results = [
        ToolMessage(call_id="", text="", images=[Image(PNG + bytes([at, n])) for n in range(count)])
        for at, count in enumerate(counts)
    ]
    every = [image for result in results for image in result.images]
    kept = [image for result in limit_images(results) for image in result.images]
    assert kept == every[len(every) - len(kept) :]
    assert min(len(every), 16) <= len(kept) <= 20
