"""Typed reads of a journal, and the writes of the rows that belong to no task.

The journal has one index, on `root` and `parent`. A query that names a tree or a flow uses it. A
task that is known only by its id, and is not a top-level task, is found by a scan.
"""

from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from itertools import takewhile
from typing import NamedTuple

from callboard_actors.flows.transcript import abridged
from callboard_actors.protocol.messages import PAGE_BYTES, Turn, Turns
from callboard_actors.protocol.specs import Resolution
from callboard_actors.protocol.tasks import Intent, Outcome, Record
from callboard_bus.codec import decode, encode, pack, unpack

from .records import Row, Setup, UnknownTask
from .state import TaskState, fold, in_order_of_outcomes
from .store import Journal, explaining

_CACHED_TURNS = 2000
_RECENT_ROWS = 5000
"""Up to this many rows are read faster by their numbers than through the index."""
_SCAN_ROWS = 50_000
"""How many rows one step of a scan covers. Other work runs between the steps."""


class Location(NamedTuple):
    """Where the rows of a task are."""

    root: str
    parent: str
    task: str


class JournalReader:
    """Answers questions about the tasks and conversations of one journal."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._resolutions: dict[str, Resolution] = {}
        self._exemptions: dict[str, set[str]] = {}
        self._finished_turns: dict[str, Turn] = {}
        """Turns that can no longer change, which each new message would otherwise read again."""

    # Tasks

    async def roots(self) -> dict[str, TaskState]:
        """Return the top-level tasks, without their large values."""
        return await self._states("parent = '' AND root != ''")

    async def tree(
        self, root: str, shorten: Callable[[TaskState], None] | None = None
    ) -> dict[str, TaskState]:
        """Return every task of a tree, each after its parent, without their large values.

        With `shorten`, large values are read too, and it is called for each task that has one.
        """
        states = await self._states("root = ?", root)
        if shorten:
            for state in [state for state in states.values() if state.partial_rows]:
                shorten(await self.complete(state))
        return states

    async def children(self, root: str, flow: str) -> list[TaskState]:
        """Return the calls of a flow in the order of their outcomes, without their large values."""
        states = await self._states("root = ? AND parent = ?", root, flow)
        return in_order_of_outcomes(states.values())

    async def records(self, root: str, flow: str) -> list[Record]:
        """Return the calls of a flow in the order of their outcomes, with all their values."""
        return [(await self.complete(each)).as_record() for each in await self.children(root, flow)]

    async def state(self, location: Location) -> TaskState | None:
        """Return one task with all its values, or None if it was never recorded."""
        where = "root = ? AND parent = ? AND task = ?"
        return (await self._states(where, *location, large=True)).get(location.task)

    async def locate(self, task: str, roots: Iterable[str] | None = None) -> Location:
        """Find a task by its id, in the given trees or in any. Raises `UnknownTask`."""
        read, intent = self.journal.read, "task = ? AND kind = 'intent'"
        for root in [task] if roots is None else roots:
            where = f"root = ? AND {intent}" + (" AND parent = ''" if root == task else "")
            for row in await read(where, root, task, large=False, limit=1):
                return Location(row.root, row.parent, task)
        for last in range(self.journal.last, 0, -_SCAN_ROWS) if roots is None else ():
            where = f"number BETWEEN ? AND ? AND {intent}"
            for row in await read(where, last - _SCAN_ROWS, last, task, large=False, limit=1):
                return Location(row.root, row.parent, task)
        raise UnknownTask.of(task)

    async def find(self, task: str, roots: Iterable[str] | None = None) -> tuple[str, TaskState]:
        """Return the root of a task, and the task with all its values. Raises `UnknownTask`."""
        location = await self.locate(task, roots)
        if (state := await self.state(location)) is None:
            raise UnknownTask.of(task)
        return location.root, state

    async def complete(self, state: TaskState) -> TaskState:
        """Read the large values that `state` lacks, and return it."""
        for number in state.partial_rows:
            [row] = await self.journal.read("number = ?", number)
            with explaining(self.journal.path, "read"):
                if row.kind == "intent":
                    state.intent = decode(Intent, row.body)
                elif number == state.outcome_row:
                    state.outcome = decode(Outcome, row.body)
        state.partial_rows = ()
        return state

    def rows(self, root: str, after: int = 0, *, large: bool) -> AsyncGenerator[list[Row], None]:
        """Yield the rows of a tree that follow the number `after`, in batches."""
        where = "+root = ?" if self.journal.last - after < _RECENT_ROWS else "root = ?"
        return self.journal.batches(where, root, large=large, after=after)

    async def written_since(self, time: float) -> bool:
        """Return whether the last row is newer than `time`."""
        where = "number = ? AND time > ?"
        return bool(await self.journal.read(where, self.journal.last, time, large=False))

    async def _states(self, where: str, *values: str, large: bool = False) -> dict[str, TaskState]:
        states: dict[str, TaskState] = {}
        async with aclosing(self.journal.batches(where, *values, large=large)) as batches:
            async for rows in batches:
                with explaining(self.journal.path, "read"):
                    fold(rows, states)
        return states

    async def _shared(self, kind: str, key: str) -> list[Row]:
        return await self.journal.read("root = '' AND parent = ? AND kind = ?", key, kind)

    # Resolutions

    def save_resolution(self, resolution: Resolution) -> None:
        if resolution.checksum not in self._resolutions:
            self.journal.append("resolution", "", resolution.checksum, "", encode(resolution))
            self._resolutions[resolution.checksum] = resolution

    async def resolution(self, checksum: str) -> Resolution:
        if checksum not in self._resolutions:
            row, *_ = await self._shared("resolution", checksum)
            self._resolutions[checksum] = decode(Resolution, row.body)
        return self._resolutions[checksum]

    async def snapshots(self) -> list[str]:
        """Return the snapshots of plugins and of settings that this journal's tasks run from."""
        rows = await self.journal.read("root = '' AND kind = 'resolution'")
        kept = (decode(Resolution, row.body) for row in rows)
        return [name for each in kept for name in (*each.snapshots, each.defaults.overlay) if name]

    # Approvals

    def save_exemption(self, scope: str, tool: str) -> None:
        """Record that `tool` needs no more approval in a tree, or in a conversation."""
        self.journal.append("exemption", "", f"{scope} allows", "", tool.encode())
        self._exemptions.setdefault(scope, set()).add(tool)

    async def exemptions(self, scope: str) -> set[str]:
        """Return the tools that need no approval. Later exemptions appear in the same set."""
        rows = await self._shared("exemption", f"{scope} allows")
        tools = self._exemptions.setdefault(scope, set())
        tools.update(row.body.decode() for row in rows)
        return tools

    # Conversations

    async def has_conversations(self) -> bool:
        return bool(await self.journal.read("root = '' AND kind = 'conversation'", limit=1))

    async def save_setup(self, setup: Setup) -> None:
        """Record what a conversation's later messages run with, and wait until it is on disk."""
        self.journal.append("conversation", "", setup.job.conversation, "", encode(setup))
        await self.journal.sync()

    async def setup(self, conversation: str) -> Setup:
        """Return what a conversation's next message runs with. Raises `UnknownTask`."""
        if not (rows := await self._shared("conversation", conversation)):
            raise UnknownTask(f"There is no conversation {conversation}.")
        return decode(Setup, rows[-1].body)

    def save_turn(self, conversation: str, task: Location) -> None:
        """Record that a task is the next message of a conversation."""
        self.journal.append("turn", "", conversation, task.task, pack([task.root, task.parent]))

    async def turn_ids(self, conversation: str) -> list[str]:
        """Return the tasks that are the messages of a conversation, in order."""
        return [row.task for row in await self._shared("turn", conversation)]

    async def turns(self, conversation: str, start: int, before: str = "") -> Turns:
        """Return one page of a conversation, from the index `start` up to the task `before`."""
        rows = await self._shared("turn", conversation)
        page: list[Turn] = []
        size = 0
        for index, row in enumerate(takewhile(lambda row: row.task != before, rows[start:]), start):
            if turn := self._finished_turns.get(row.task) or await self._read_turn(row):
                size += sum(record.size() for record in (turn.task, *turn.parts))
                if page and size > PAGE_BYTES:
                    return Turns(turns=page, next=index)
                page.append(turn)
        return Turns(turns=page)

    async def _read_turn(self, row: Row) -> Turn | None:
        location = Location._make([*unpack(row.body), row.task]) if row.body else None
        if location is None:  # Format 1 does not say where the task is, but has an index for it.
            with suppress(UnknownTask):
                location = await self.locate(row.task)
        if location is None or (task := await self.state(location)) is None:
            return None
        parts = [
            abridged((await self.complete(child)).as_record())
            for child in await self.children(location.root, row.task)
            if child.intent.part
        ]
        turn = Turn(task=abridged(task.as_record()), parts=parts)
        if task.outcome and task.outcome.status == "done":
            if len(self._finished_turns) >= _CACHED_TURNS:
                self._finished_turns.clear()
            self._finished_turns[row.task] = turn
        return turn
