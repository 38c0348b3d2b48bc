"""The parsers that Callboard has of its own, each as a function of any bytes.

A target raises only if the parser fails in a way that its callers do not expect, or contradicts
itself. `SEEDS` holds well-formed inputs for the fuzzer to start from.
"""

import json
from contextlib import suppress

import msgpack

from callboard.plugins.references import Reference
from callboard.plugins.slash_commands import expand_command
from callboard_actors.flows.workflow.model import Workflow, WorkflowError, expand
from callboard_actors.mcp.stdio_rpc import Framer
from callboard_actors.models.anthropic import stream
from callboard_actors.models.config import Profile
from callboard_actors.models.history import CallIds
from callboard_actors.models.http.sse import EventSplitter
from callboard_actors.models.openai import stream as openai_stream
from callboard_actors.models.retry import RequestFailure
from callboard_actors.protocol.specs import CommandSpec
from callboard_bus import CodecError
from callboard_bus.bus import Bus
from callboard_bus.codec import encode, pack, unpack
from callboard_bus.frames import WIRE_VERSION


def _text(data):
    return data.decode(errors="replace")


def _whole_and_cut(parser, data):
    """What the parser finds, which must not depend on where the stream was cut."""
    whole, cut, step = parser().feed(data), parser(), 1 + len(data) % 7
    parts = [found for at in range(0, len(data), step) for found in cut.feed(data[at : at + step])]
    assert repr(parts) == repr(whole)
    return whole


def value(data):
    try:
        decoded = unpack(data)
        again = pack(decoded)
    except CodecError:
        return
    assert type(unpack(again)) is type(decoded)


class _Refuser:
    """A node with no actors, which remembers nothing."""

    def deliver(self, delivery):
        delivery.refuse(CodecError("there is no such actor"))

    def dead_letter(self, letter):
        encode(letter)


_buses = []


def frame(data):
    _buses[:] = [bus] = _buses or [Bus(_Refuser())]
    bus.introduce(b"peer", "")
    bus.frame(b"peer", msgpack.packb([0, WIRE_VERSION]), [])
    bus.frame(b"peer", data, [memoryview(b"\xc0")])
    bus.flush()
    if link := bus.peers.get(b"peer"):
        bus.drop(link, "the input has ended")
    assert not bus.peers


def _stream(assembly, data):
    turn = assembly()
    events = _whole_and_cut(EventSplitter, data)
    with suppress(RequestFailure):
        for event in events:
            turn.add(event)
        reply = turn.finish("model", CallIds([]), Profile())
        assert len({call.id for call in reply.calls}) == len(reply.calls)
        encode(reply)


def chat_completions(data):
    _stream(openai_stream.CompletionAssembly, data)


def messages(data):
    _stream(stream.MessageAssembly, data)


def json_rpc(data):
    _whole_and_cut(Framer, data)


def reference(data):
    text, _, version = _text(data).partition("\n")
    try:
        Reference.parse(text).accepts(version)
    except ValueError as error:
        assert "is not a version range" in str(error)


def workflow(data):
    text = _text(data)
    assert expand(text.replace("$", "$$"), {"task": 1, "a": 2}) == text
    try:
        parsed = Workflow.from_dict(json.loads(text))
    except (json.JSONDecodeError, RecursionError, WorkflowError):
        return
    assert repr(Workflow.from_dict(parsed.to_dict())) == repr(parsed)
    for step in parsed.steps:
        expand(step.input, dict.fromkeys(["task", *parsed.dependencies()[step.id]], "$task"))


def command(data):
    body, _, arguments = _text(data).partition("\n")
    spec = CommandSpec(name="go", plugin="any", description="", body=body)
    assert isinstance(expand_command([spec], f"/go {arguments}"), str)


def _events(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


_CALL = {"index": 0, "id": "c", "function": {"name": "add", "arguments": '{"a": 1}'}}
_STEPS = [{"id": "a", "target": "t", "input": "$task $$"}, {"id": "b", "target": "t", "after": "a"}]

SEEDS = {
    value: pack({"a": [(1, 2**70), {1.5}, b"x", 3j], 2: None}),
    frame: msgpack.packb([1, [[0, 1, b"\x80", "box", "Add", [], False], [2, 1, None]]]),
    chat_completions: _events(
        {"choices": [{"index": 0, "delta": {"content": "Hi", "reasoning_content": "So"}}]},
        {"choices": [{"delta": {"tool_calls": [_CALL]}, "finish_reason": "tool_calls"}]},
        {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 2}},
    ),
    messages: _events(
        {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
        {
            "type": "content_block_start",
            "index": 1,
            "content_block": {"type": "tool_use", "id": "c", "name": "add", "input": {}},
        },
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ),
    json_rpc: b'banner {"jsonrpc": "2.0", "id": 1, "result": {}}\r\n{"id": 2, "jsonrpc": "2.0"\n',
    reference: b"lab/decay@>= 1.2, <2 || ^3.0.0-rc.1 || 4 - 5.x\n1.4.0",
    workflow: json.dumps({"steps": _STEPS}).encode(),
    command: b"Fit $1 with $2: $ARGUMENTS\n'a b' \"c\"",
}
