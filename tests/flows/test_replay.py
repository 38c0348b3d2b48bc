"""Detecting that a flow's tasks wait only for one another."""

import pytest
import trio
import trio.testing

from callboard_actors.flows.replay import is_blocked, observing_tasks


async def becomes_blocked(flow, deadlines=True):
    with observing_tasks():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(flow)
            [task] = nursery.child_tasks
            await trio.testing.wait_all_tasks_blocked()
            found = await is_blocked(task, (), deadlines=deadlines)
            nursery.cancel_scope.cancel()
    return found


async def waits_for_siblings():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.Event().wait)
        nursery.start_soon(trio.Semaphore(0).acquire)
        nursery.start_soon(trio.open_memory_channel(0)[0].send, 1)
        nursery.start_soon(trio.open_memory_channel(0)[1].receive)
        nursery.start_soon(trio.lowlevel.checkpoint)


async def has_a_sleeping_child():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.sleep, 1000)
        await trio.Event().wait()


async def waits_with_a_timeout():
    with trio.move_on_after(1000):
        await waits_for_siblings()


async def sets_the_timeout_of_a_nursery_late():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.Event().wait)
        for _ in range(3):
            await trio.lowlevel.checkpoint()
        nursery.cancel_scope.relative_deadline = 1000


async def sets_a_timeout_around_a_nursery_late():
    with trio.CancelScope() as scope:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.Event().wait)
            for _ in range(3):
                await trio.lowlevel.checkpoint()
            scope.relative_deadline = 1000


async def test_tasks_that_wait_for_one_another_stand_still():
    assert await becomes_blocked(waits_for_siblings)


async def test_a_sleeping_task_can_move_on():
    assert not await becomes_blocked(has_a_sleeping_child, deadlines=False)


@pytest.mark.parametrize(
    "flow",
    [
        waits_with_a_timeout,
        sets_the_timeout_of_a_nursery_late,
        sets_a_timeout_around_a_nursery_late,
    ],
)
async def test_a_timeout_counts_only_if_deadlines_do(flow):
    assert not await becomes_blocked(flow)
    assert await becomes_blocked(flow, deadlines=False)


async def test_tasks_that_keep_waking_one_another_never_stand_still(nursery):
    send, receive = trio.open_memory_channel(0)

    async def repeat(function, *arguments):
        while True:
            await function(*arguments)

    async def flow():
        async with trio.open_nursery() as inner:
            inner.start_soon(repeat, send.send, 1)
            inner.start_soon(repeat, receive.receive)

    before = nursery.child_tasks
    nursery.start_soon(flow)
    [task] = nursery.child_tasks - before
    for _ in range(100):
        assert not await is_blocked(task, (), deadlines=False)
