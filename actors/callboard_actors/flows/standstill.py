"""Telling a flow that can go no further from one that is merely slow.

trio shows where a task is suspended, but not whether it is about to run or has a deadline. An
instrument learns those two facts. It slows the loop, so it is installed only while it is needed.
"""

import math
from collections.abc import Container, Iterator
from contextlib import contextmanager

import trio
from trio.lowlevel import RunVar, Task

_WAITS_FOR_A_SIBLING = {"wait", "park", "send", "receive"}
"""The functions in which trio's events, locks and channels put a task to sleep."""


class _Activity(trio.abc.Instrument):
    """Records when each task of a loop was last active, and which went to sleep with a deadline."""

    def __init__(self) -> None:
        self.users = 0
        self.clock = 0
        self.last_active: dict[Task, int] = {}
        self.timed: set[Task] = set()
        self._exited: Task | None = None

    def task_scheduled(self, task: Task) -> None:
        self.last_active[task] = self.clock

    def task_exited(self, task: Task) -> None:
        self._exited = task

    def after_task_step(self, task: Task) -> None:
        self.timed.discard(task)
        if task is self._exited:
            self._exited = None
            self.last_active.pop(task, None)
            return
        self.last_active[task] = self.clock
        if trio.current_effective_deadline() < math.inf:  # `task` is still the current task.
            self.timed.add(task)


_activity = RunVar[_Activity | None]("activity", default=None)


@contextmanager
def observing_tasks() -> Iterator[_Activity]:
    """Observe this loop's tasks during the block. Blocks that overlap share one instrument."""
    if (activity := _activity.get()) is None:
        _activity.set(activity := _Activity())
        trio.lowlevel.add_instrument(activity)
    activity.users += 1
    try:
        yield activity
    finally:
        activity.users -= 1
        if not activity.users:
            _activity.set(None)
            trio.lowlevel.remove_instrument(activity)


async def is_at_standstill(root: Task, excused: Container[Task], *, deadlines: bool) -> bool:
    """Whether `root` and all below it wait only for one another, or are `excused`.

    A task that sleeps, waits for I/O or a thread, or is about to run, can still move the flow on.
    With `deadlines`, so can one whose wait for another will time out. That needs `observing_tasks`
    to have been entered before `root` first ran.
    """
    with observing_tasks() as activity:
        start = activity.clock = activity.clock + 1
        # A task that is ready runs in this batch of the scheduler, or at any place in the next.
        await trio.lowlevel.checkpoint()
        await trio.lowlevel.checkpoint()

    nursery_exit = type(trio.open_nursery()).__aexit__.__code__
    unchecked = [(root, False)]
    while unchecked:
        task, timed_from_above = unchecked.pop()
        codes = [frame.f_code for frame, _ in task.iter_await_frames()]
        names = [code.co_name for code in codes]
        if "wait_task_rescheduled" not in names or activity.last_active.get(task, 0) >= start:
            return False
        timed = timed_from_above or task in activity.timed
        joining = nursery_exit in codes
        if not joining and task not in excused:
            place = names[names.index("wait_task_rescheduled") - 1]
            if place not in _WAITS_FOR_A_SIBLING or (deadlines and timed):
                return False
        # A nursery may have been given a deadline after its children went to sleep.
        for nursery in (nurseries := task.child_nurseries):
            timed_from_above |= nursery.cancel_scope.deadline < math.inf
            timed_from_above |= timed and joining and nursery is nurseries[-1]
            unchecked += [(child, timed_from_above) for child in nursery.child_tasks]
    return True
