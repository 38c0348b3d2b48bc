import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard_actors.mcp.stdio_rpc import Framer, Unreadable

replies = st.builds(
    lambda number, text: {"jsonrpc": "2.0", "id": number, "result": {"text": text}},
    st.integers(0, 99),
    st.text(),
)


def feed(framer, data, size):
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    return [found for chunk in chunks for found in framer.feed(chunk)]


@settings(derandomize=True)
@given(st.lists(st.tuples(st.binary(), replies)), st.integers(1, 200))
def test_messages_survive_any_noise_between_them_and_any_chunking(pairs, size):
    data = b"".join(
        noise + b"\n" + json.dumps(reply, ensure_ascii=False).encode() + b"\r\n"
        for noise, reply in pairs
    )
    found = [item for item in feed(Framer(), data, size) if not isinstance(item, Unreadable)]
    assert found == [reply for _, reply in pairs]


@pytest.mark.parametrize("size", [7, 1500, 10_000])
@pytest.mark.parametrize("order", ["jsonrpc id result", "result jsonrpc id", "id result jsonrpc"])
def test_an_oversized_reply_names_its_request_and_spoils_no_other(order, size):
    reply = {"jsonrpc": "2.0", "id": 7, "result": {"id": 8, "text": "x" * 5000, "more": {"id": 9}}}
    data = json.dumps({key: reply[key] for key in order.split()}).encode()
    found = feed(Framer(limit=1000), data + b'\n{"jsonrpc": "2.0"}\n', size)
    assert found == [Unreadable("is over the limit of 1000 bytes", 7), {"jsonrpc": "2.0"}]


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (b'\xef\xbb\xbf{"jsonrpc": "2.0", "text": "a"}', "a"),
        (b'{"jsonrpc": "2.0", "text": "a\xffb"}', "a\ufffdb"),
        (b'{"jsonrpc": "2.0", "text": "a\\ud83d"}', "a?"),
    ],
)
def test_a_flawed_character_does_not_cost_the_message(line, text):
    assert Framer().feed(line + b"\n") == [{"jsonrpc": "2.0", "text": text}]
