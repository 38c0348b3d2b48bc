"""Nodes that die, pause or will not stop, and what is left of them."""

import gc
import os
import signal
import tempfile
from pathlib import Path

import psutil
import pytest
import trio

from callboard_actors.core import ActorLost, Node, SystemActor, connect, open_system
from callboard_actors.core.imports import NotImportable
from callboard_actors.core.nodes import manager as manager_module
from callboard_bus import CallboardError
from tests.core.actors import (
    ConcurrentSubject,
    Echo,
    Identify,
    LifecycleLogger,
    Note,
    Notes,
    StartPublisher,
    Subject,
    Witness,
    begin_ask,
    do,
)
from tests.core.shared_system import shared, system_in_thread
from tests.support import alive, all_dead, eventually


@pytest.fixture(scope="module", params=["ipc", "tcp"])
def system(request):
    with system_in_thread(0, request.param) as system:
        yield system


@pytest.fixture
def node(request):
    return Node(name=request.node.name)


async def pid_of(ref):
    return (await ref.ask(Identify()))[0]


@shared
async def test_a_killed_node_fails_asks_in_flight_and_takes_its_processes_along(system, node):
    ref, witness = await system.spawn(ConcurrentSubject, node=node), await Witness.of(system)
    pid, processes = await pid_of(ref), await ref.ask(do("start_processes"))
    assert all(map(alive, processes))
    async with trio.open_nursery() as nursery:
        held = await begin_ask(nursery, ref, do("hold", witness.ref))
        await witness.saw("holding")
        os.kill(pid, signal.SIGKILL)
        lost = await held()
        assert "was killed by SIGKILL" in str(lost)
        assert lost.possibly_handled
        later = [await begin_ask(nursery, ref, Identify()) for _ in range(50)]
        [(replacement, _)] = {await outcome() for outcome in later}
    assert replacement != pid
    await all_dead(*processes)


@shared
async def test_a_tell_after_a_restart_finds_the_new_node(system, node):
    ref = await system.spawn(Subject, node=node)
    stale = await ref.ask(Echo(value=ref))
    with pytest.raises(ActorLost, match="exited with status 7"):
        await ref.ask(do("die"))
    await ref.ask(Echo())
    await stale.tell(Note(value="found"))
    assert await stale.ask(Notes()) == ["found"]


@shared
async def test_the_death_of_an_asker_cancels_its_handler(system, node):
    asker, server = await system.spawn(Subject, node=node), await system.spawn(Subject)
    pid, witness = await pid_of(asker), await Witness.of(system)
    await asker.tell(do("relay", [server], "hold", witness.ref))
    await witness.saw("holding")
    os.kill(pid, signal.SIGKILL)
    await witness.saw("holding", "cancelled")


@shared
async def test_a_paused_node_is_silent_but_not_dead(system, node):
    ref = await system.spawn(Subject, node=node)
    other = await system.spawn(Subject, node=Node(name="bystander"))
    before = await ref.ask(Identify())
    os.kill(before[0], signal.SIGSTOP)
    async with trio.open_nursery() as nursery:
        waiting = await begin_ask(nursery, ref, Identify())
        await eventually(lambda: system.bus.silence(ref.address) >= 1.5)
        await other.ask(Echo())
        assert system.bus.silence(other.address) <= 0.5
        os.kill(before[0], signal.SIGCONT)
        assert await waiting() == before
    assert system.bus.silence(ref.address) <= 0.5


@shared
async def test_a_draining_node_finishes_its_calls_while_new_ones_go_elsewhere(system, node):
    ref, witness = await system.spawn(Subject, node=node), await Witness.of(system)
    peer, pid = await system.spawn(ConcurrentSubject), await pid_of(ref)
    async with trio.open_nursery() as nursery:
        running = await begin_ask(nursery, ref, do("relay", [peer], "hold", witness.ref))
        await witness.saw("holding")
        system.drain(ref.address, "it is time")
        await eventually(lambda: ref.address in system.unavailable)
        assert await pid_of(ref) != pid
        assert alive(pid)
        await peer.ask(do("release"))
        assert await running() == "released"
    await all_dead(pid)


async def test_code_that_will_not_stop_costs_its_own_node_and_no_other(monkeypatch):
    monkeypatch.setattr(manager_module, "DRAIN_TIMEOUT", 1)

    async def case(name, how):
        """`relay`, on a node of its own, is cancelled while it waits for `stuck`."""
        stuck = await system.spawn(Subject, node=Node(name=name))
        relay = await system.spawn(Subject, node=Node(name=f"{name}-relay"))
        pid, innocent = await pid_of(stuck), await relay.ask(Identify())
        witness = await Witness.of(system)
        async with trio.open_nursery() as nursery:
            message = do("relay", [stuck], how, witness.ref)
            await begin_ask(nursery, relay, message, until_stopped=True)
            await witness.saw("holding")
            nursery.cancel_scope.cancel()
        await all_dead(pid)
        assert await pid_of(stuck) != pid
        assert await relay.ask(Identify()) == innocent

    async def stopping():
        stuck = await system.spawn(Subject, node=Node(name="stopping"))
        pid, witness = await pid_of(stuck), await Witness.of(system)
        await stuck.tell(do("block", witness.ref))
        await witness.saw("holding")
        await stuck.stop()
        await all_dead(pid)

    async with open_system() as system, trio.open_nursery() as nursery:
        nursery.start_soon(case, "blocked", "block")
        nursery.start_soon(case, "shielded", "ignore_cancel")
        nursery.start_soon(stopping)


@shared
async def test_a_new_node_knows_the_subscribers_before_its_first_actor_starts(system, node):
    async with system.subscribe("starts") as starts:
        await system.spawn(StartPublisher, node=node)
        assert (await anext(starts)).value == "started"


@shared
async def test_a_node_gets_the_surroundings_of_the_moment(system, node, tmp_path, monkeypatch):
    await system.spawn(Subject, node=Node(name="earlier"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLOUR", "teal")
    ref = await system.spawn(Subject, node=Node(name=node.name, cwd="work"))
    assert await ref.ask(do("environment", "COLOUR")) == (str(tmp_path / "work"), "teal")
    with pytest.raises(ActorLost, match="there is no such folder"):
        await system.spawn(Subject, node=Node(name="lost", cwd="missing"))


@shared
async def test_a_class_that_a_node_cannot_import_is_explained(system, node):
    class Inner(SystemActor):
        pass

    for cls, words in (Inner, "inside a function"), ("no.such:Thing", "cannot import no.such"):
        with pytest.raises(NotImportable, match=words):
            await system.spawn(cls, node=node)


@shared
async def test_a_client_asks_but_cannot_subscribe(system):
    await system.spawn(Subject, name="host")
    async with connect(system.control_address) as client:
        assert "host" in [actor.name for actor in (await client.ps()).actors]
        with pytest.raises(CallboardError, match="A client cannot subscribe"):
            await client.subscribe("news")


async def test_a_killed_fork_server_is_replaced_and_leaving_ends_everything(tmp_path, monkeypatch):
    (deep := tmp_path / ("long" * 40)).mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    monkeypatch.setattr(tempfile, "tempdir", None)
    async with open_system(1) as system:
        folder = Path(system.control_address.removeprefix("ipc://")).parent
        assert folder.stat().st_mode & 0o777 == 0o700
        ref = await system.spawn(LifecycleLogger, tmp_path / "log_file", node=system.nodes[0])
        pid, processes = await pid_of(ref), await ref.ask(do("start_processes"))
        psutil.Process(pid).parent().kill()
        await all_dead(pid, *processes)
        await eventually(lambda: (tmp_path / "log_file").read_text().count("start") == 2)
        pid, processes = await pid_of(ref), await ref.ask(do("start_processes"))
        server = psutil.Process(pid).ppid()
    assert (tmp_path / "log_file").read_text().split()[-2:] == ["stop", "close"]
    assert not (alive(pid) or alive(server) or folder.exists())
    await all_dead(*processes)
    with pytest.raises(ActorLost, match="runtime has closed"):
        await ref.ask(Echo())


async def test_two_systems_in_one_process_keep_apart():
    async with open_system() as one:
        first = await one.spawn(Subject, name="twin")
        async with open_system() as two:
            second = await two.spawn(Subject, name="twin")
            assert first != second
            for ref in first, second:
                await (await ref.ask(Echo(value=ref))).tell(Note(value=ref is first))
            assert await second.ask(Notes()) == [False]
        assert await first.ask(Notes()) == [True]


async def test_leaving_at_once_leaves_no_process(capfd):
    before = set(psutil.Process().children())
    with pytest.raises(KeyError):
        async with open_system(2):
            raise KeyError("as itself, not in a group")
    assert set(psutil.Process().children()) <= before
    assert capfd.readouterr().err == ""


async def test_a_spawn_after_the_runtime_has_closed_says_so():
    async with open_system() as runtime:
        pass
    with pytest.raises(ActorLost, match="runtime has closed"):
        await runtime.spawn(SystemActor)


async def test_the_garbage_collector_is_left_as_it_was_found():
    before = gc.get_threshold()
    async with open_system():
        assert gc.get_threshold()[0] >= max(before[0], 20_000)
    assert gc.get_threshold() == before
