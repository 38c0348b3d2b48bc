"""Returns recorded outcomes to a flow that runs again, and detects when the flow is blocked.

Three rules make a replay safe in whatever order trio runs the flow's tasks:

- Outcomes are returned in their recorded order, so every race has the same winner as before.
- Timeouts also end as before. A call that the flow abandoned never returns. A call whose outcome
  the flow received cannot be cancelled, however long it waits for its turn.
- A call with no recorded outcome waits until every record has been claimed. If its input has
  changed, the record of the old call is never claimed, the flow blocks, and `mismatch` explains
  why. The changed call never starts, so a side effect is not repeated under another id.

The last rule needs `is_blocked`, which tells a blocked flow from a slow one. trio shows where a
task is suspended, but not whether it is about to run or has a deadline. An instrument collects
those two facts. It slows the event loop, so it is installed only while it is needed.
"""

import math
from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

import trio
from trio.lowlevel import RunVar, Task

from callboard_bus.codec import unpack

from ..protocol.tasks import Intent, Outcome, Record, failure

_SYNCHRONIZATION_FUNCTIONS = {"wait", "park", "send", "receive"}
"""The functions in which trio's events, locks and channels suspend a task."""


class Replay:
    """The records of a flow's earlier attempts, which the calls of this attempt claim in order."""

    def __init__(self, records: Iterable[Record]) -> None:
        """Start a replay of `records`, which are sorted in the order of their outcomes."""
        self.unclaimed = {record.intent.id: record for record in records}
        self.finished = trio.Event()
        self.waiting: set[trio.lowlevel.Task] = set()
        """The trio tasks that can continue only after another record is claimed."""
        self._due = OrderedDict(
            (id, trio.Event()) for id, record in self.unclaimed.items() if _was_seen(record)
        )
        self._deferred: dict[str, Intent] = {}
        self.withdrawn: dict[str, Intent] = {}
        """The calls that the flow has yet to cancel, as it did the first time."""
        self._retrying = False
        self._advance()

    async def claim(self, intent: Intent) -> Record | None:
        """Wait until this call may continue, and return its record if it has one.

        The caller must make the call unless the record has an outcome.
        """
        record = self.unclaimed.get(intent.id)
        if record is not None and record.intent.digest != intent.digest:
            self._deferred[intent.id] = intent
            await self._wait(trio.Event())
        self.unclaimed.pop(intent.id, None)
        if record is not None and _was_seen(record):
            await self._wait_for_turn(intent.id)
            return record
        self._advance()
        if record is not None and record.withdrawn:
            await self._wait_until_withdrawn(intent)
        if not self.finished.is_set():
            self._retrying |= record is not None and record.retried
            if record is None:
                self._deferred[intent.id] = intent
            await self._wait(self.finished)
        return record

    async def _wait_until_withdrawn(self, intent: Intent) -> None:
        """Wait until the flow cancels this wait, as it did the first time."""
        self.withdrawn[intent.id] = intent
        try:
            await trio.Event().wait()
        finally:
            del self.withdrawn[intent.id]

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
        """Stop enforcing the recorded order. The whole flow can be cancelled only after this."""
        while self._due:
            self._due.popitem()[1].set()

    def mismatch(self, flow: str) -> Outcome | None:
        """Return the failure that explains why the flow is blocked, or None if it can continue."""
        if self._retrying:
            # The unclaimed records are the flow's handling of a failure that a resume has undone.
            self.release()
            self.finished.set()
            return None
        unclaimed = [record.intent for record in self.unclaimed.values()]
        deferred = list(self._deferred.values())
        pairs = (
            (old, new) for new in deferred[:100] for old in unclaimed if old.place == new.place
        )
        recorded, tried = next(pairs, (next(iter(unclaimed), None), next(iter(deferred), None)))
        details = {"recorded": _describe(recorded), "tried": _describe(tried)}
        return failure(
            "mismatch",
            f"replay mismatch in the flow {flow}: it recorded {details['recorded']}, and now tried "
            f"{details['tried']}. Nothing was called again. Whatever differs between runs, such as "
            "the time or a random number, has to come from `ctx.step`.",
            details=details,
        )

    def not_withdrawn_again(self, flow: str) -> Outcome:
        """Return the failure of a flow that waits only for calls which it once withdrew."""
        call = _describe(next(iter(self.withdrawn.values())))
        return failure(
            "interrupted",
            f"The flow {flow} waits for {call}, which an earlier attempt had stopped waiting for. "
            "Resume the task to make that call again.",
            details={"withdrawn": list(self.withdrawn)},
        )


def _was_seen(record: Record) -> bool:
    return record.outcome is not None and not record.withdrawn


def _describe(intent: Intent | None) -> str:
    if intent is None:
        return "nothing"
    return f"{intent.target}({unpack(intent.input)!r:.300}) at {intent.place}"


class _ActivityInstrument(trio.abc.Instrument):
    """Records when each trio task was last active, and which tasks wait with a deadline."""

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


_activity = RunVar[_ActivityInstrument | None]("activity", default=None)


@contextmanager
def observing_tasks() -> Iterator[_ActivityInstrument]:
    """Observe this loop's tasks during the block. Blocks that overlap share one instrument."""
    if (activity := _activity.get()) is None:
        _activity.set(activity := _ActivityInstrument())
        trio.lowlevel.add_instrument(activity)
    activity.users += 1
    try:
        yield activity
    finally:
        activity.users -= 1
        if not activity.users:
            _activity.set(None)
            trio.lowlevel.remove_instrument(activity)


async def is_blocked(root: Task, ignored: Container[Task], *, deadlines: bool) -> bool:
    """Return whether `root` and its descendants all wait for one another or are `ignored`.

    A task that sleeps, waits for I/O or a thread, or is about to run is not blocked. With
    `deadlines`, neither is a task whose wait will time out. That option requires that
    `observing_tasks` was entered before `root` first ran.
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
        if not joining and task not in ignored:
            place = names[names.index("wait_task_rescheduled") - 1]
            if place not in _SYNCHRONIZATION_FUNCTIONS or (deadlines and timed):
                return False
        # A nursery may have been given a deadline after its children went to sleep.
        for nursery in (nurseries := task.child_nurseries):
            timed_from_above |= nursery.cancel_scope.deadline < math.inf
            timed_from_above |= timed and joining and nursery is nurseries[-1]
            unchecked += [(child, timed_from_above) for child in nursery.child_tasks]
    return True
