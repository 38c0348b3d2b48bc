"""Requests that are built incrementally equal those built from the whole conversation."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard_actors.agents.context_window import ContextWindow
from callboard_actors.models.anthropic.request import MessagesClient
from callboard_actors.models.config import Endpoint
from callboard_actors.models.history import MAX_IMAGES, THINKING_RESET, History
from callboard_actors.models.openai.request import ChatCompletionsClient
from callboard_actors.protocol.chat import (
    AssistantMessage,
    Image,
    ModelRequest,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from tests.models import reference
from tests.models.messages import thinking

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

ENDPOINT = Endpoint(base_url="http://127.0.0.1/v1")
CLIENTS = {
    "openai": ChatCompletionsClient("openai", "m", ENDPOINT, ""),
    "anthropic": MessagesClient("anthropic", "m", ENDPOINT, ""),
}
IMAGES = [Image(b"\xff\xd8\xff" + bytes([number])) for number in range(9)]

texts = st.sampled_from(["", " ", "a", 'é "}]}\n', "Error: no"])
ids = st.sampled_from("abcd")
users = st.builds(UserMessage, text=texts)
readers = st.tuples(st.sampled_from(list(CLIENTS)), st.sampled_from([MAX_IMAGES, MAX_IMAGES, 0]))


def results(id, text=texts):
    images = st.sampled_from([0, 0, 1, 9]).map(lambda count: IMAGES[:count])
    return st.builds(ToolMessage, call_id=id, text=text, is_error=st.booleans(), images=images)


@st.composite
def replies(draw):
    text, origin = draw(texts), draw(st.sampled_from([*CLIENTS, "other"]))
    called = draw(st.lists(ids, max_size=3, unique=True))
    calls = [ToolCall(id=id, name="f", arguments={"a": draw(texts)}) for id in called]
    blocks = {"content": [thinking("hm"), *reference.plain_blocks(text, calls)]}
    extra = draw(st.sampled_from([{}, blocks, blocks, blocks | {THINKING_RESET: True}]))
    usage = Usage(calls=1, input_tokens=draw(st.none() | st.integers(0, 90_000)))
    return AssistantMessage(text=text, calls=calls, origin=origin, extra=extra, usage=usage)


@st.composite
def turns(draw):
    """A reply with all its results, which are often large enough to cause pruning."""
    reply = draw(replies())
    text = st.sampled_from([0, 5, 996, 9000, 25_000]).map(lambda count: "word" * count)
    return [reply, *(draw(results(st.just(call.id), text)) for call in reply.calls)]


def check(system, history, whole, api, most_images):
    body = b"".join(CLIENTS[api]._encode(ModelRequest(system, history), history, most_images))
    if api == "openai":
        expected = reference.chat_completions(system, whole, api, most_images)
    else:
        expected = reference.messages_api(whole, api, most_images)
    assert body == reference.compact(json.loads(body) | {"messages": expected}).encode()


@seeded
@given(
    texts, st.lists(st.tuples(users | replies() | results(ids), st.none() | readers), min_size=8)
)
def test_messages_may_come_in_any_order_and_the_model_may_change(system, steps):
    history, whole = History(), []
    for message, reader in steps:
        history.append(message)
        whole.append(message)
        assert list(history) == reference.repair(whole)
        if reader:
            check(system, history, whole, *reader)


@pytest.mark.parametrize("api", CLIENTS)
@seeded
@given(st.lists(turns() | users.map(lambda user: [user]), min_size=10, max_size=20))
def test_a_growing_conversation_is_pruned_sized_and_encoded_alike(api, steps):
    window, whole = ContextWindow(), []
    check("", window.messages, whole, api, MAX_IMAGES)
    for messages in steps:
        window.extend(messages)
        whole += messages
        assert window.size(50) == reference.size(whole, 50)
        check("Be brief.", window.messages, reference.prune(whole), api, MAX_IMAGES)


def test_a_message_is_written_when_it_is_new_and_when_it_is_pruned():
    window, written = ContextWindow([UserMessage(text="go")]), []

    def writer(segment, reset):
        written.extend(segment)
        return [{}]

    for number in range(300):
        reply = AssistantMessage(calls=[ToolCall(id=str(number), name="f")])
        window.extend([reply, ToolMessage(call_id=str(number), text="word" * 996)])
        window.messages.encode(writer, MAX_IMAGES)
    new, pruned = 300, 260
    assert len(written) == 1 + 2 * (new + pruned)
