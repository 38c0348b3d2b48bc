import itertools

import pytest
import trio

from callboard_actors.core import CRASHES, ActorLost, Node, Supervision, open_system
from callboard_actors.core.messages import NameTaken
from tests.core.actors import (
    ConcurrentSubject,
    Echo,
    Identify,
    LifecycleLogger,
    Notes,
    Subject,
    do,
    outcome_of,
)
from tests.core.shared_system import shared, system_in_thread
from tests.support import eventually

STRATEGIES = ["one_for_one", "one_for_all", "rest_for_one"]
numbers = itertools.count()


@pytest.fixture(scope="module")
def system():
    with system_in_thread(0) as system:
        yield system


@pytest.fixture
def node():
    return Node(name=f"node-{next(numbers)}")


async def exit_reason(ref, before):
    after = await outcome_of(ref, Identify())
    if isinstance(after, ActorLost):
        return await exit_reason(ref, before) if after.possibly_handled else "gone"
    return "untouched" if after == before else "restarted"


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("ending", ["finish", "fail", "die", "stop"])
@pytest.mark.parametrize("restart", ["permanent", "transient", "temporary"])
@shared
async def test_who_comes_back(system, node, restart, ending, strategy):
    parent = await system.spawn(Subject)
    options = {"parent": parent, "supervision": Supervision(strategy=strategy)}
    family = [
        await system.spawn(Subject, **options),
        await system.spawn(
            Subject, restart=restart, node=node if ending == "die" else None, **options
        ),
        await system.spawn(Subject, **options),
        await system.spawn(Subject, restart="temporary", **options),
        parent,
    ]
    before = {ref: await ref.ask(Identify()) for ref in family}
    child = family[1]

    await (child.stop() if ending == "stop" else child.tell(do(ending)))

    returns = (restart, ending) in {
        *itertools.product(["permanent"], ["finish", "fail", "die"]),
        *itertools.product(["transient"], ["fail", "die"]),
    }
    assert await exit_reason(child, before[child]) == ("restarted" if returns else "gone")
    older, younger = returns and strategy == "one_for_all", returns and strategy != "one_for_one"
    assert [await exit_reason(ref, before[ref]) for ref in family if ref != child] == [
        "restarted" if older else "untouched",
        "restarted" if younger else "untouched",
        "gone" if younger else "untouched",
        "untouched",
    ]
    await system.stop_node(node)


@shared
async def test_exceeding_the_restart_limit_fails_the_actor_and_each_crash_is_reported(system):
    async with system.subscribe(CRASHES) as crashes:
        rules = Supervision(max_restarts=2, backoff=0)
        ref = await system.spawn(Subject, name="flaky", supervision=rules)
        for _ in range(3):
            await ref.tell(do("fail"))
        with pytest.raises(ActorLost, match=r"limit exceeded\) after 2 restarts: ValueError: boom"):
            await ref.ask(Echo())
        reports = [await anext(crashes) for _ in range(3)]
    assert [report.restarting for report in reports] == [True, True, False]
    assert (reports[0].actor, reports[0].node) == ("flaky", "main")
    assert reports[0].last_message.endswith(":Do")
    assert "in fail" in reports[0].traceback


async def test_restarts_back_off_and_only_time_forgives_them(autojump_clock):
    async with open_system() as system:
        ref = await system.spawn(Subject, supervision=Supervision(max_restarts=4, backoff=2))

        async def downtime():
            began = trio.current_time()
            await ref.tell(do("fail"))
            await ref.ask(Echo())
            return trio.current_time() - began

        assert [await downtime() for _ in range(4)] == [0, 2, 4, 5]
        await trio.sleep(60)
        assert await downtime() == 0


@shared
async def test_a_failed_child_restarts_its_parent_which_loses_all_its_children(system, node):
    parent = await system.spawn(Subject, node=node)
    before = await parent.ask(Identify())
    child = await parent.ask(do("spawn_child", "transient", {"max_restarts": 0}))
    sibling = await parent.ask(do("spawn_child", "permanent"))
    nephew = await sibling.ask(do("spawn_child", "permanent"))
    await child.tell(do("fail"))

    async def settled():
        fates = [await exit_reason(ref, before) for ref in (child, sibling, nephew, parent)]
        return fates == ["gone", "gone", "gone", "restarted"]

    await eventually(settled)


@shared
async def test_stopping_a_parent_stops_its_descendants_on_every_node(system, node, tmp_path):
    parent = await system.spawn(Subject)
    child = await system.spawn(Subject, parent=parent, node=node)
    grandchild = await system.spawn(LifecycleLogger, tmp_path / "log_file", parent=child)
    await parent.stop()
    assert (tmp_path / "log_file").read_text().split() == ["open", "start", "stop", "close"]
    with pytest.raises(ActorLost, match="its parent is gone"):
        await grandchild.ask(Echo())
    with pytest.raises(ActorLost, match="is gone"):
        await system.spawn(Subject, parent=parent)


async def test_a_restart_that_overtakes_another_waits_for_the_old_incarnation(
    tmp_path, autojump_clock
):
    async with open_system(supervision=Supervision(strategy="rest_for_one")) as system:
        peer, older = await system.spawn(ConcurrentSubject), await system.spawn(Subject)
        ref = await system.spawn(LifecycleLogger, log_file := tmp_path / "log_file", "", peer)
        await ref.tell(do("fail"))
        await eventually(lambda: peer.ask(Notes()))
        await older.tell(do("fail"))
        await trio.sleep(1)
        await peer.ask(do("release"))
        await ref.ask(Echo())
        await trio.sleep(1)
        assert log_file.read_text().split() == ["open", "start", "stop", "close", "open", "start"]


@shared
async def test_names(system, node):
    ref = await system.spawn(Subject, name="ada", node=node)
    with pytest.raises(NameTaken, match="ada"):
        await system.spawn(Subject, name="ada")
    await ref.tell(do("fail"))
    await ref.ask(Echo())
    assert await system.lookup("ada") == ref
    [row] = [actor for actor in (await system.ps()).actors if actor.name == "ada"]
    assert (row.kind, row.node, row.restarts) == ("actor", node.name, 1)
    await ref.stop()
    with pytest.raises(ActorLost, match="no actor called ada"):
        await system.lookup("ada")


@shared
async def test_a_service_is_started_once_and_again_after_its_node_was_stopped(system, node):
    refs = set()

    async def get():
        refs.add(await system.service("clock", "tests.core.actors:Subject", node=node))

    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(get)
    assert len(refs) == 1
    await system.stop_node(node)
    again = await system.service("clock", Subject, node=node)
    assert again not in refs
    assert await again.ask(Echo(value=1)) == 1


async def test_a_service_that_cannot_start_rests_before_it_is_tried_again(tmp_path, autojump_clock):
    async with open_system() as system:
        for pause, starts in (0, 1), (0, 1), (10, 2):
            await trio.sleep(pause)
            with pytest.raises(ActorLost, match="failed to start: OSError: no start"):
                await system.service("broken", LifecycleLogger, tmp_path / "log_file", "start")
            assert (tmp_path / "log_file").read_text().count("start") == starts


async def test_a_failed_service_fails_its_callers_with_the_cause(autojump_clock):
    async with open_system() as system:
        ref = await system.service("flaky", Subject, supervision=Supervision(max_restarts=0))
        await ref.tell(do("fail"))
        await trio.sleep(1)
        with pytest.raises(ActorLost, match=r"restart limit exceeded.*boom"):
            await system.service("flaky", Subject)
        await trio.sleep(60)
        assert await system.service("flaky", Subject) != ref


@shared
async def test_a_restart_on_request_counts_against_no_budget(system, node):
    ref = await system.spawn(Subject, node=node, supervision=Supervision(max_restarts=1))
    for _ in range(3):
        before = await ref.ask(Identify())
        await ref.restart()
        assert await exit_reason(ref, before) == "restarted"
