"""A conversation goes on when its results add up to more than one message can carry."""

import callboard
from callboard.client.service_client import client_of
from callboard.sdk import Image
from callboard.supervisor.messages import Transcript
from callboard.testing import call, script, together
from callboard_actors.flows.transcript import MAX_SHOWN, abridged, message_of
from callboard_actors.protocol.messages import PAGE_BYTES
from callboard_actors.protocol.tasks import Intent, Outcome, Record, failure
from callboard_bus.codec import pack


def dump(size: int) -> str:
    """Give a long text."""
    return "x" * size


async def talk(runtime, home, reply, messages):
    (home / "config.toml").write_text("[model]\ncontext_window = 1_000_000")
    model = script(home / "script.json", reply, "read")
    conversation = await runtime.open_conversation(model=model, tools=[dump], cwd=home)
    for number in range(messages):
        result = await conversation.send(f"message {number}")
        assert result.answer == "read", result.error
    return conversation


async def test_only_what_the_model_was_shown_is_carried_to_the_next_message(home):
    async with callboard.open_runtime() as runtime:
        conversation = await talk(runtime, home, call("dump", size=35_000_000), 3)
        results = [each["content"] for each in await conversation.history() if "call_id" in each]
        assert not (await client_of(runtime).request(Transcript(id=conversation.id))).next
    assert len(results) == 3
    assert all("[Cut at character 100,000 of 35,000,000." in result for result in results)


async def test_a_long_history_comes_in_pages_whole_and_in_order(home):
    calls = [call("dump", size=MAX_SHOWN - n) for n in range(PAGE_BYTES // MAX_SHOWN // 3)]
    async with callboard.open_runtime() as runtime:
        conversation = await talk(runtime, home, together(*calls), 7)
        history = await conversation.history()
        assert (await client_of(runtime).request(Transcript(id=conversation.id))).next
    said = [message["content"] for message in history if message["role"] == "user"]
    assert said == [f"message {number}" for number in range(7)]
    assert sum(message["role"] == "tool" for message in history) == 7 * len(calls)


def test_an_abridged_result_gives_the_same_message():
    intent, long = Intent(id="a", kind="tool", target="dump", part="tool:1"), dump(2 * MAX_SHOWN)
    for outcome in (
        Outcome(value=pack(long)),
        Outcome(value=pack({"figure": Image(b"GIF89a"), "rows": long})),
        Outcome(value=pack(long), text=""),
        failure("error", "it broke", text=long),
    ):
        short = abridged(Record(intent=intent, outcome=outcome))
        assert short.size() < 1.1 * MAX_SHOWN
        assert message_of(intent, short.outcome) == message_of(intent, outcome)
