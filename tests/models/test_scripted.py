import json

import pytest
import trio

from callboard_actors.models.config import ModelConfigError
from callboard_actors.models.scripted import Script, ScriptedModel, read_script
from callboard_actors.protocol.chat import (
    ModelError,
    ModelRequest,
    ToolDefinition,
    ToolMessage,
    Usage,
    UserMessage,
)
from tests.manual import blocks


def scripted(script):
    return ScriptedModel(Script.model_validate(script))


def documented(number, tmp_path):
    path = tmp_path / "script.yaml"
    path.write_text(blocks("docs/models.md", "yaml")[number])
    return ScriptedModel(path)


async def converse(model, text, system="", messages=None):
    """Run a conversation with an `add` tool until the model answers."""
    messages = [] if messages is None else messages
    messages.append(UserMessage(text=text))
    while True:
        messages.append(reply := await model.complete(ModelRequest(system, messages)))
        if not reply.calls:
            return reply.text
        for call in reversed(reply.calls):
            messages.append(ToolMessage(call_id=call.id, text=str(sum(call.arguments.values()))))


async def test_a_list_is_played_in_order_and_starts_again(tmp_path):
    model, messages = documented(0, tmp_path), []
    assert await converse(model, "one", messages=messages) == "The sum is 5."
    assert await converse(model, "two", messages=messages) == "The sum is 5."
    assert messages[1].calls[0].id != messages[5].calls[0].id


async def test_rules_match_the_system_prompt_and_the_latest_user_message(tmp_path):
    model, messages = documented(1, tmp_path), []
    assert await converse(model, "x", system="You review fits.") == "Looks right: x"
    assert await converse(model, "hello", messages=messages) == "I have no rule for that."
    assert await converse(model, "add twice", messages=messages) == "2\n4"


async def test_latency_usage_and_errors(autojump_clock):
    usage = {"input_tokens": 7, "output_tokens": 2}
    model = scripted({"latency": 3, "usage": usage, "replies": [42, {"error": "no", "latency": 1}]})
    heard = []
    reply = await model.complete(ModelRequest("", [], on_text=heard.append))
    assert (heard, reply.usage, trio.current_time()) == (["42"], Usage(calls=1, **usage), 3)
    with pytest.raises(ModelError, match=r"^no$"):
        await model.complete(ModelRequest("", [reply]))
    assert trio.current_time() == 4


async def test_quoted_text_stays_text():
    model = scripted([{"text": "{{tools}}", "tool": "t", "arguments": {"x": ["{{user}}", 1]}}])
    request = ModelRequest(
        "secret", [UserMessage(text=r"{{system}} \1")], [ToolDefinition("t", "", {})]
    )
    reply = await model.complete(request)
    assert (reply.text, reply.calls[0].arguments) == ("t", {"x": [r"{{system}} \1", 1]})


async def test_a_request_that_no_rule_matches_is_an_error():
    with pytest.raises(ModelError, match="no rule matches 'b'"):
        await converse(scripted({"rules": [{"user": "a", "replies": ["x"]}]}), "b")


async def test_a_file_is_read_as_saved_and_again_when_it_changes(tmp_path):
    model = ScriptedModel(path := tmp_path / "S.JSON")
    for text in ("é", "longer"):
        path.write_bytes(f"\ufeff[\r\n\t{json.dumps(text)}]\r\n".encode())
        assert await converse(model, "") == text


LAUGHS = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s.json", "[1,", "line 1"),
        ("s.yaml", "a: [", "line 1"),
        ("s.yaml", "", "list of replies"),
        ("s.yaml", "[]", "at least one reply"),
        ("s.yaml", "- txet: hi", r"replies\.0\.txet"),
        ("s.yaml", "- {tool: a, calls: []}", "either"),
        ("s.yaml", "{latency: -1, replies: [a]}", "latency"),
        pytest.param("s.json", "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("s.yaml", LAUGHS, "more than 1,000,000 values", id="aliases"),
    ],
)
def test_a_wrong_script_is_refused_with_its_path_and_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(ModelConfigError, match=cause) as refusal:
        read_script(tmp_path / name)
    assert str(tmp_path / name) in str(refusal.value)
