"""What an actor does, which is the same on the asker's node, over ipc and over tcp."""

import datetime
import os
from pathlib import Path

import numpy
import pytest
import trio

from callboard_actors.core import DEAD_LETTERS, ActorLost, Deadlock, Gap
from callboard_actors.core.topics import BACKLOG
from callboard_bus import BadMessage, CodecError, Message, RemoteError
from callboard_bus.codec import MAX_BYTES
from callboard_bus.credit import WINDOW
from tests.core.actors import (
    BrokenValidator,
    ConcurrentSubject,
    Count,
    Declined,
    Echo,
    Identify,
    LifecycleLogger,
    Note,
    Notes,
    Subject,
    Witness,
    begin_ask,
    do,
)
from tests.core.shared_system import shared, system_in_thread
from tests.support import eventually


class Unknown(Message[None]):
    pass


@pytest.fixture(scope="module", params=["same node", "ipc", "tcp"])
def system(request):
    remote = request.param != "same node"
    with system_in_thread(int(remote), request.param if remote else "ipc") as system:
        yield system


@pytest.fixture
def node(system):
    return (system.nodes or [system.local])[0]


@shared
async def test_values_and_refs_are_carried_as_copies(system, node):
    ref = await system.spawn(Subject, node=node)
    value = {1: (2**70, b"\0", {Path("a")}), "\udc80": [datetime.date.max, ref, os.urandom(2**21)]}
    back = await ref.ask(Echo(value=value))
    assert back == value
    assert back is not value
    pid, _ = await back["\udc80"][1].ask(Identify())
    assert (pid == os.getpid()) == (node == system.local)
    assert (await ref.ask(Echo(value=numpy.eye(3)))).trace() == 3


@shared
async def test_tells_and_asks_keep_their_order_past_the_window(system, node):
    ref = await system.spawn(Subject, node=node)
    values = [bytes([n % 256]) * (WINDOW // 4 if n % 100 == 0 else 1) for n in range(700)]
    for value in values:
        await ref.tell(Note(value=value))
    assert await ref.ask(Notes()) == values


@pytest.mark.parametrize(("cls", "overlaps"), [(Subject, False), (ConcurrentSubject, True)])
@shared
async def test_one_message_at_a_time_unless_the_class_says_so(system, node, cls, overlaps):
    ref = await system.spawn(cls, node=node)
    async with trio.open_nursery() as nursery:
        outcomes = [await begin_ask(nursery, ref, do("overlap")) for _ in range(300)]
        assert any([await outcome() for outcome in outcomes]) == overlaps


@shared
async def test_a_bad_ask_fails_alone_and_in_words(system, node):
    ref = await system.spawn(Subject, node=node)
    before = await ref.ask(Identify())
    for message, error, words in [
        (do("fail"), RemoteError, r"(?s)ValueError: boom.*actors\.py.*in fail"),
        (do("quit"), RemoteError, "SystemExit: 3"),
        (do("decline"), Declined, "not today"),
        (do("use_asyncio"), RemoteError, "asyncio code was awaited on trio"),
        (do("reply_unencodable"), CodecError, r"the reply\.handle cannot be carried"),
        (Count(), CodecError, "the reply is not valid"),
        (Echo(value=[object()]), CodecError, r"Echo\.value\[0\]"),
        (Echo(value=bytes(MAX_BYTES)), CodecError, "over the limit"),
        ("hello", CodecError, "Make it a field of a Message"),
        (Unknown(), BadMessage, "no handler for .*Unknown"),
        (Note.model_construct(), BadMessage, "value: Field required"),
        (BrokenValidator.model_construct(), BadMessage, "a validator with a bug"),
    ]:
        with pytest.raises(error, match=words):
            await ref.ask(message)
    assert await ref.ask(Identify()) == before


@shared
async def test_spawn_arguments_are_validated(system, node):
    with pytest.raises(RemoteError, match="The argument number of Subject"):
        await system.spawn(Subject, "many", node=node)
    with pytest.raises(TypeError, match="by position"):
        await system.spawn(Subject, number=1, node=node)


@shared
async def test_a_cancelled_asker_cancels_the_handler_and_what_is_queued(system, node):
    ref, witness = await system.spawn(Subject, node=node), await Witness.of(system)
    async with trio.open_nursery() as nursery:
        await begin_ask(nursery, ref, do("hold", witness.ref), until_stopped=True)
        await witness.saw("holding")
        with trio.move_on_after(0.01) as impatient:
            await ref.ask(Note(value="queued"))
        nursery.cancel_scope.cancel()
    assert await witness.ref.ask(Notes()) == ["holding", "cancelled"]
    assert await ref.ask(Notes()) == ([] if impatient.cancelled_caught else ["queued"])


@shared
async def test_a_cancel_travels_down_a_chain_of_asks(system, node):
    first, *rest = [await system.spawn(Subject, node=n) for n in (node, system.local, node)]
    witness = await Witness.of(system)
    async with trio.open_nursery() as nursery:
        await begin_ask(nursery, first, do("relay", rest, "hold", witness.ref))
        await witness.saw("holding")
        nursery.cancel_scope.cancel()
    await witness.saw("holding", "cancelled")


@shared
async def test_a_cancel_that_races_the_reply_harms_no_other_ask(system, node):
    ref = await system.spawn(Subject, node=node)
    for turn in range(200):
        with trio.move_on_after(turn * 1e-5):
            await ref.ask(do("overlap") if turn % 2 else Echo(), until_stopped=turn % 3 == 0)
        assert await ref.ask(Echo(value=turn)) == turn


@shared
async def test_an_ask_that_comes_back_round_is_a_deadlock(system, node):
    one, two = await system.spawn(Subject, node=node), await system.spawn(Subject)
    with pytest.raises(Deadlock, match=f"{one.id} -> {two.id} -> {one.id}"):
        await one.ask(do("relay", [two, one], "release"))
    crowd = await system.spawn(ConcurrentSubject, node=node)
    assert await crowd.ask(do("relay", [two, crowd], "overlap")) == 0


@shared
async def test_a_stuck_actor_with_a_full_mailbox_delays_nobody(system, node):
    slow, quick = [await system.spawn(Subject, node=node) for _ in range(2)]
    witness = await Witness.of(system)
    async with trio.open_nursery() as nursery:
        await begin_ask(nursery, slow, do("hold", witness.ref))
        await witness.saw("holding")
        await slow.tell(Note(value=bytes(WINDOW)))
        with trio.move_on_after(0.05) as blocked:
            await slow.tell(Note(value="no room"))
        assert blocked.cancelled_caught
        assert await quick.ask(Echo(value=1)) == 1
        nursery.cancel_scope.cancel()
    assert await slow.ask(Notes()) == [bytes(WINDOW)]


@shared
async def test_tells_that_reach_no_handler_are_dead_letters(system, node):
    ref = await system.spawn(Subject, node=node)
    async with system.subscribe(DEAD_LETTERS) as letters:
        await ref.tell(Unknown())
        assert "no handler" in (await anext(letters)).reason
        await ref.stop()
        await ref.tell(Echo())
        letter = await anext(letters)
    assert (letter.mailbox, letter.possibly_delivered) == (ref.id, False)
    assert letter.message_type.endswith(":Echo")


@shared
async def test_stopping_answers_the_running_ask_and_later_ones(system, node):
    ref, witness = await system.spawn(Subject, node=node), await Witness.of(system)
    async with trio.open_nursery() as nursery:
        running = await begin_ask(nursery, ref, do("hold", witness.ref))
        await witness.saw("holding")
        queued = await begin_ask(nursery, ref, Echo())
        await ref.stop()
        assert await witness.ref.ask(Notes()) == ["holding", "cancelled"]
        assert (await running()).possibly_handled
        assert not (await queued()).possibly_handled
    with pytest.raises(ActorLost, match="it was stopped"):
        await ref.ask(Echo())


@shared
async def test_mail_behind_a_crash_goes_to_the_next_incarnation(system, node):
    ref = await system.spawn(Subject, node=node)
    for message in Note(value="old"), do("fail"), Note(value="new"):
        await ref.tell(message)
    assert await ref.ask(Notes()) == ["new"]


@shared
async def test_the_steps_of_a_life(system, node, tmp_path):
    ref = await system.spawn(LifecycleLogger, log_file := tmp_path / "log_file", node=node)
    await ref.tell(do("fail_in_background"))
    await eventually(lambda: log_file.read_text().count("start") == 2)
    await ref.ask(Echo())
    await ref.stop()
    crashed, stopped = ["open", "start", "close", "stop"], ["open", "start", "stop", "close"]
    assert log_file.read_text().split() == crashed + stopped


@pytest.mark.parametrize(
    ("failing", "words"), [("open", "no open"), ("start", "no start"), ("background", "boom")]
)
@shared
async def test_a_failed_start_fails_the_spawn_and_frees_the_name(
    system, node, tmp_path, failing, words
):
    with pytest.raises(RemoteError, match=words):
        await system.spawn(
            LifecycleLogger, log_file := tmp_path / "log_file", failing, node=node, name=failing
        )
    await system.spawn(Subject, node=node, name=failing)
    await eventually(lambda: failing == "open" or "close" in log_file.read_text())


@shared
async def test_subscribers_miss_nothing_from_the_moment_they_subscribe(system, node):
    ref, values = await system.spawn(Subject, node=node), list(range(300))
    async with system.subscribe("news") as news:
        await ref.ask(do("announce", "news", values))
        assert [(await anext(news)).value for _ in values] == values
    await ref.ask(do("subscribe", "orders"))
    for value in values:
        await system.publish("orders", Note(value=value))

    async def heard_all():
        return await ref.ask(Notes()) == values

    await eventually(heard_all)
    await ref.stop()
    await eventually(lambda: not {"news", "orders"} & system.topics.subscribers.keys())


@shared
async def test_a_slow_subscriber_gets_gaps_that_account_for_every_message(system, node):
    ref, total = await system.spawn(Subject, node=node), BACKLOG // 2**20 + 8
    async with system.subscribe("flood") as flood:
        await ref.ask(do("announce", "flood", [(n, bytes(2**20)) for n in range(total)]))
        position = gaps = 0
        while position < total:
            if isinstance(message := await anext(flood), Gap):
                position, gaps = position + message.missed, gaps + 1
            else:
                assert message.value[0] == position
                position += 1
    assert position == total
    assert gaps
