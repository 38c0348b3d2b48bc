import trio
from trio.testing import wait_all_tasks_blocked

from callboard_actors.core.signal import ChangeSignal


async def test_a_notification_wakes_all_current_waiters_and_no_later_one():
    signal, woken = ChangeSignal(), []

    async def wait(name):
        await signal.wait()
        woken.append(name)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait, "first")
        nursery.start_soon(wait, "second")
        await wait_all_tasks_blocked()
        signal.notify()
        nursery.start_soon(wait, "late")
        await wait_all_tasks_blocked()
        assert sorted(woken) == ["first", "second"]
        signal.notify()
    assert woken[2:] == ["late"]


async def test_a_cancelled_waiter_does_not_affect_the_others(autojump_clock):
    signal = ChangeSignal()
    with trio.fail_after(10):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(signal.wait)
            with trio.move_on_after(1) as scope:
                await signal.wait()
            signal.notify()
    assert scope.cancelled_caught
