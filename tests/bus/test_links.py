"""Two buses in one process, and a raw socket that breaks the protocol."""

import random
import shutil
from contextlib import asynccontextmanager

import msgpack
import pytest
import trio
import zmq

from callboard_bus import CallboardError, LinkLost, MailboxFull, Message, Undelivered
from callboard_bus import bus as bus_module
from callboard_bus.addresses import make_socket_folder
from callboard_bus.bus import open_bus
from callboard_bus.codec import MAX_BYTES, decode, encode, unpack
from callboard_bus.credit import OVERHEAD, STALL_TIMEOUT, WINDOW
from callboard_bus.frames import WIRE_VERSION
from callboard_bus.keys import KeyPair
from callboard_bus.requests import ASK, REPLY
from tests.support import eventually


class Echo(Message[bytes]):
    data: bytes = b""


class End:
    """Answers the mailbox `echo`, and leaves all other mail untaken."""

    def __init__(self):
        self.held, self.letters = [], []

    def deliver(self, delivery):
        if delivery.mailbox != "echo":
            self.held.append(delivery)
        elif delivery.take():
            delivery.reply(decode(Echo, delivery.body).data)

    def dead_letter(self, letter):
        self.letters.append(letter)

    def overdue(self, address, mailbox):
        pass

    def link_lost(self, address):
        pass


@asynccontextmanager
async def open_end(keys=None):
    end, folder = End(), make_socket_folder()
    try:
        async with open_bus(end, keys) as end.bus:
            end.address = end.bus.listen("tcp://127.0.0.1:0" if keys else f"ipc://{folder}/end")
            yield end
    finally:
        shutil.rmtree(folder)


@pytest.fixture(params=["ipc", "tcp"])
def keys(request):
    return KeyPair.generate() if request.param == "tcp" else None


@pytest.fixture
def raw():
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, 30_000
        yield socket


async def next_words(raw):
    """The next frame that is neither a greeting nor a heartbeat."""
    while True:
        number, content = msgpack.unpackb(await trio.to_thread.run_sync(raw.recv))
        if number and content:
            return number, content


async def answers(end, keys=None):
    async with open_end(keys) as other:
        return await other.bus.link(end.address).ask("echo", Echo(data=b"hi")) == b"hi"


def frame(number, content):
    return msgpack.packb([number, content])


def request(body=1, mailbox="echo", name="Echo", chain=()):
    return [ASK, 1, body, mailbox, name, chain, False]


HELLO = frame(0, WIRE_VERSION)


async def test_the_wire_format(raw):
    async with open_end() as end:
        raw.connect(end.address)
        raw.send(HELLO)
        raw.send_multipart([frame(1, [request()]), encode(Echo(data=b"hi"))])
        _, [[kind, id, body]] = await next_words(raw)
        assert (kind, id, unpack(body)) == (REPLY, 1, b"hi")


async def test_a_large_body_crosses_tcp_in_parts_that_a_slow_route_can_carry(monkeypatch):
    keys, data, sizes = KeyPair.generate(), random.Random(0).randbytes(3 * 2**20 + 1), []
    frame_arrives = bus_module.Bus.frame

    def measure(bus, peer, frame, attachments):
        sizes.extend(map(len, attachments))
        frame_arrives(bus, peer, frame, attachments)

    monkeypatch.setattr(bus_module.Bus, "frame", measure)
    async with open_end(keys) as a, open_end(keys) as b:
        assert await a.bus.link(b.address).ask("echo", Echo(data=data)) == data
    assert sum(sizes) > 2 * len(data)
    assert max(sizes) <= 2**18


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        ([b"\xc1"], "malformed"),
        ([b""], "malformed"),
        ([b"\x91" * 100_000], "malformed"),
        ([frame(0, 999)], "install the same Callboard release"),
        ([frame(1, [])], "frame 1 came where 0 was due"),
        ([HELLO, frame(2, [])], "frame 2 came where 1 was due"),
        ([HELLO, frame(1, []), frame(1, [])], "frame 1 came where 2 was due"),
        ([HELLO, frame(1, [[ASK]])], "malformed"),
        ([HELLO, frame(1, [request()])], "malformed"),
        ([HELLO, frame(1, [request(b"", name={})])], "wrong types"),
        ([HELLO, frame(1, [request(b"", chain=7)])], "wrong types"),
    ],
)
async def test_a_bad_frame_breaks_only_its_link_and_both_ends_hear_why(raw, frames, words):
    async with open_end() as end:
        raw.connect(end.address)
        for each in frames:
            raw.send(each)
        number, reason = await next_words(raw)
        assert number == -1
        assert words in reason
        assert words in end.letters[0].reason
        assert await answers(end)


async def test_an_oversized_frame_ends_only_its_connection(raw):
    async with open_end() as end:
        with raw.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            raw.connect(end.address)
            raw.send(bytes(MAX_BYTES + 2**20), copy=False)
            await eventually(lambda: monitor.poll(0))
            raw.disable_monitor()
        assert await answers(end)


async def test_a_listener_of_another_wire_version_fails_the_ask_in_words(raw):
    async with open_end() as end:
        address = f"{end.address}-old"
        raw.bind(address)

        async def greet():
            await trio.to_thread.run_sync(raw.recv)
            raw.send(frame(0, 999))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(greet)
            with pytest.raises(CallboardError, match="wire version 999 met version"):
                await end.bus.link(address).ask("echo", Echo())


async def test_an_unlisted_key_is_refused_until_it_is_listed(caplog):
    stranger = KeyPair.generate()
    async with open_end(KeyPair.generate()) as end, open_end(stranger) as other:
        with pytest.raises(Undelivered, match="does not admit this key"):
            await other.bus.link(end.address).ask("held", Echo())
        assert f"{stranger.public} is not listed" in caplog.text
        assert stranger.secret not in caplog.text + repr(stranger)
        assert not end.held
        end.bus.router.admitted.add(stranger.public)
        assert await answers(end, stranger)


async def test_a_wrong_listener_key_is_explained_on_both_ends(caplog):
    keys = KeyPair.generate()
    async with open_end(keys) as end, open_end(keys) as other:
        wrong = f"{end.address.partition('#')[0]}#{KeyPair.generate().public}"
        with pytest.raises(Undelivered, match="is the key in the address the listener's"):
            await other.bus.link(wrong).ask("echo", Echo())
        await eventually(lambda: "is the key in the address the listener's" in caplog.text)


async def test_tcp_has_no_plaintext_mode(raw):
    async with open_end() as keyless, open_end(KeyPair.generate()) as end:
        with pytest.raises(CallboardError, match="always encrypted"):
            keyless.bus.listen("tcp://127.0.0.1:0")
        with raw.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            raw.connect(end.address.partition("#")[0])
            raw.send(HELLO)
            raw.send(frame(1, [request(b"", "held")]))
            await eventually(lambda: monitor.poll(0))
            raw.disable_monitor()
        assert not end.held


async def test_dialling_a_closed_listener_fails_every_time(keys):
    async with open_end(keys) as end:
        async with open_end(keys) as gone:
            pass
        for _ in range(30):
            with pytest.raises(Undelivered):
                await end.bus.link(gone.address).ask("echo", Echo())


async def test_a_lost_link_settles_asks_and_reports_tells(keys):
    async with open_end(keys) as end, trio.open_nursery() as nursery:

        async def ask():
            with pytest.raises(LinkLost):
                await link.ask("held", Echo())

        async with open_end(keys) as other:
            link = end.bus.link(other.address)
            await link.tell("held", Echo())
            nursery.start_soon(ask)
            await eventually(lambda: len(other.held) == 2)
        [letter] = await eventually(lambda: end.letters)
        assert letter.possibly_delivered


async def test_two_way_traffic_loses_no_wake_up(keys, monkeypatch):
    monkeypatch.setattr(bus_module, "HEARTBEAT", 1e6)  # It would wake a reader that overslept.

    async def lane(link, turns):
        for turn in range(turns):
            data = b"%d" % turn * (20_000 if turn % 97 == 0 else 1)
            assert await link.ask("echo", Echo(data=data)) == data

    async with open_end(keys) as one, open_end(keys) as two:
        for lanes, turns in (1, 1000), (3, 300), (150, 10):
            with trio.fail_after(60):
                async with trio.open_nursery() as nursery:
                    for _ in range(lanes):
                        nursery.start_soon(lane, one.bus.link(two.address), turns)
                        nursery.start_soon(lane, two.bus.link(one.address), turns)


async def test_a_full_mailbox_holds_up_only_its_own_senders(keys):
    async with open_end(keys) as end, open_end(keys) as other:
        link, sent = end.bus.link(other.address), 0
        while link.tell_nowait("slow", Echo(data=bytes(2**20))):
            sent += 1
        assert sent == WINDOW // 2**20
        async with trio.open_nursery() as nursery:
            nursery.start_soon(link.tell, "slow", Echo())
            assert await link.ask("echo", Echo(data=b"hi")) == b"hi"
            assert len(other.held) == sent
            other.held[0].take()
        await eventually(lambda: len(other.held) == sent + 1)


async def test_a_sender_gives_up_only_when_nothing_has_been_taken_for_long(autojump_clock):
    async with open_end() as end:
        link = end.bus.loopback
        while link.tell_nowait("slow", Echo()):
            pass
        assert len(end.held) <= WINDOW // OVERHEAD

        async def send_two():
            await link.tell("slow", Echo())
            with pytest.raises(MailboxFull, match="mailbox of slow is full"):
                await link.ask("slow", Echo())

        async with trio.open_nursery() as nursery:
            nursery.start_soon(send_two)
            await trio.sleep(STALL_TIMEOUT - 1)
            end.held[0].take()
        assert trio.current_time() == 2 * STALL_TIMEOUT - 1
