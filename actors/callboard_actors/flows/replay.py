"""Giving a flow that runs again the outcomes that it saw before.

Three rules make that safe whatever order trio runs the flow's tasks in:

- Outcomes are given in the order in which they were recorded, so races end as they did.
- A timeout ends as it did too. A call that the flow gave up on never returns, and one whose outcome
  it saw cannot be cancelled, however long that has to wait for its turn.
- A call with no outcome is held until every record has been claimed. If its input has changed, the
  record of the old call is never claimed, the flow comes to a standstill, and `mismatch` says why.
  The changed call never starts, so a side effect is not repeated under another name.

Telling a flow that can go no further from one that is merely slow.

trio shows where a task is suspended, but not whether it is about to run or has a deadline. An
instrument learns those two facts. It slows the loop, so it is installed only while it is needed.
"""

import math
from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

import trio
from trio.lowlevel import RunVar, Task

from callboard_bus.codec import unpack

from ..protocol.tasks import Intent, Outcome, Record, failure

_WAITS_FOR_A_SIBLING = {"wait", "park", "send", "receive"}
"""The functions in which trio's events, locks and channels put a task to sleep."""


class Replay:
    def __init__(self, records: Iterable[Record]) -> None:
        """`records` are in the order of their outcomes."""
        self.unclaimed = {record.intent.id: record for record in records}
        self.finished = trio.Event()
        self.waiting: set[trio.lowlevel.Task] = set()
        """The trio tasks that only the claiming of another record can move on."""
        self._due = OrderedDict(
            (id, trio.Event()) for id, record in self.unclaimed.items() if _was_seen(record)
        )
        self._held: dict[str, Intent] = {}
        self._retrying = False
        self._advance()

    async def claim(self, intent: Intent) -> Record | None:
        """Wait until this call may go on. Without an outcome in the record, it has to be made."""
        record = self.unclaimed.get(intent.id)
        if record is not None and record.intent.digest != intent.digest:
            self._held[intent.id] = intent
            await self._wait(trio.Event())
        self.unclaimed.pop(intent.id, None)
        if record is not None and _was_seen(record):
            await self._wait_for_turn(intent.id)
            return record
        self._advance()
        if record is not None and record.withdrawn:
            await trio.Event().wait()  # Until whatever cancelled it the first time does so again.
        if not self.finished.is_set():
            self._retrying |= record is not None and record.retried
            if record is None:
                self._held[intent.id] = intent
            await self._wait(self.finished)
        return record

    async def _wait_for_turn(self, id: str) -> None:
        if id in self._due:
            with trio.CancelScope(shield=True):
                await self._wait(self._due[id])
        if self._due.pop(id, None) is None:
            await trio.lowlevel.checkpoint()
        self._advance()

    async def _wait(self, event: trio.Event) -> None:
        self.waiting.add(task := trio.lowlevel.current_task())
        try:
            await event.wait()
        finally:
            self.waiting.discard(task)

    def _advance(self) -> None:
        if self._due:
            next(iter(self._due.values())).set()
        elif not self.unclaimed:
            self.finished.set()

    def release(self) -> None:
        """Stop keeping the recorded order. Only after this can the whole flow be cancelled."""
        while self._due:
            self._due.popitem()[1].set()

    def mismatch(self, flow: str) -> Outcome | None:
        """Call this when the flow has come to a standstill. None means that it can now go on."""
        if self._retrying:
            # What is unclaimed is how the flow dealt with a failure that has been taken back.
            self.release()
            self.finished.set()
            return None
        unclaimed = [record.intent for record in self.unclaimed.values()]
        held = list(self._held.values())
        pairs = ((old, new) for new in held[:100] for old in unclaimed if old.place == new.place)
        recorded, tried = next(pairs, (next(iter(unclaimed), None), next(iter(held), None)))
        details = {"recorded": _describe(recorded), "tried": _describe(tried)}
        return failure(
            "mismatch",
            f"replay mismatch in the flow {flow}: it recorded {details['recorded']}, and now tried "
            f"{details['tried']}. Nothing was called again. Whatever differs between runs, such as "
            "the time or a random number, has to come from `ctx.step`.",
            details=details,
        )


def _was_seen(record: Record) -> bool:
    return record.outcome is not None and not record.withdrawn


def _describe(intent: Intent | None) -> str:
    if intent is None:
        return "nothing"
    return f"{intent.target}({unpack(intent.input)!r:.300}) at {intent.place}"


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


async def is_blocked(root: Task, excused: Container[Task], *, deadlines: bool) -> bool:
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
