"""The journals that this supervisor owns: its own, and those that it has adopted for a while."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import takewhile

import trio

from callboard_actors.flows.transcript import abridged
from callboard_actors.protocol.messages import PAGE_BYTES, Recording, Turn, Turns
from callboard_actors.protocol.specs import Resolution
from callboard_actors.protocol.tasks import Intent
from callboard_bus.codec import decode, encode

from ..journal import index, projections
from ..journal.records import State, Transition, UnknownTask, fold, history
from ..journal.store import Journal
from .messages import Closed, WrongRequest
from .task_tree import TaskTree

_TURNS_AT_ONCE = 100
_TURNS_KEPT = 2000


class OpenJournal:
    """A journal, with the questions that are asked of it and the trees that are live in it."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.trees: dict[str, TaskTree] = {}
        self.recently_ended: deque[TaskTree] = deque(maxlen=16)
        """Trees that have just ended, whose watchers may have streamed text still to read."""
        self.users = 0
        self.doomed = False
        self.writer = trio.CancelScope()
        self._index = journal.path.with_suffix(".index")
        self._inherited = 0
        """How many bytes of the index earlier owners wrote."""
        self._lines: dict[str, bytes] = {}
        """The rest of the index: the latest line about each task."""
        self._stale: set[str] = set()
        """Top-level tasks whose summaries have to be worked out from their rows, when asked for."""
        self._done: dict[str, Turn] = {}
        """Turns that can no longer change, which each new message would otherwise read again."""
        self._resolutions: dict[str, Resolution] = {}
        self._exempt: dict[str, set[str]] = {}

    async def open(self) -> None:
        self._inherited = index.unseal(self._index)
        if not self._inherited:
            await self._rebuild_index()

    async def _rebuild_index(self) -> None:
        roots = await self.journal.states("parent = ''")
        self._stale |= {id for id in roots.keys() - self._lines if roots[id].ended is None}
        lines = {id: index.line_of(projections.summary(root)) for id, root in roots.items()}
        self._inherited, self._lines = 0, lines | self._lines
        index.rewrite(self._index, 0, self._lines.values(), sealed=False)

    async def close(self) -> None:
        exact = not (self._stale or self.trees or self.journal.failure)
        index.rewrite(self._index, self._inherited, self._lines.values(), sealed=exact)
        self.writer.cancel()
        await self.journal.close(delete=self.doomed)

    async def summaries(self) -> list[projections.Summary]:
        earlier, intact = index.read(self._index, self._inherited)
        if not intact:
            await self._rebuild_index()
        while ids := self._stale - self.trees.keys():
            for id in ids:
                states = await self.states(id)
                if id in states and id not in self.trees:
                    self.enlist(
                        projections.summary(states[id], *projections.statuses(states, ())[id])
                    )
                self._stale.discard(id)
        later = map(projections.Summary.model_validate_json, self._lines.values())
        found = {summary.id: summary for summary in (*(earlier if intact else ()), *later)}
        for id, tree in self.trees.items():
            if id in tree.entries:
                status, reason = projections.statuses(tree.states(), tree.entries)[id]
                found[id] = found[id].model_copy(update={"status": status, "reason": reason})
        return list(found.values())

    def enlist(self, summary: projections.Summary) -> None:
        line = self._lines[summary.id] = index.line_of(summary)
        self._stale.discard(summary.id)
        if not self.journal.closed:
            index.add(self._index, line)

    def outdate(self, root: str) -> None:
        self._stale.add(root)

    async def snapshots(self) -> list[str]:
        """Those that its tasks run from: of plugins, and of settings, which are overlays."""
        rows = await self.journal.read("root = '' AND kind = 'resolution'")
        kept = (decode(Resolution, row.body) for row in rows)
        return [name for each in kept for name in (*each.snapshots, each.defaults.overlay) if name]

    def write_intent(self, root: str, intent: Intent, ago: float = 0) -> None:
        self.journal.append("intent", root, intent.parent, intent.id, encode(intent), ago=ago)

    def mark(self, root: str, intent: Intent, mark: Transition, ago: float = 0) -> None:
        self.journal.append("mark", root, intent.parent, intent.id, encode(mark), ago=ago)

    def keep(self, resolution: Resolution) -> None:
        if resolution.checksum not in self._resolutions:
            self._resolutions[resolution.checksum] = resolution
            self.journal.append("resolution", "", resolution.checksum, "", encode(resolution))

    async def resolution(self, checksum: str) -> Resolution:
        if checksum not in self._resolutions:
            [row] = await self.journal.read("parent = ?", checksum, limit=1)
            self._resolutions[checksum] = decode(Resolution, row.body)
        return self._resolutions[checksum]

    async def states(self, root: str) -> dict[str, State]:
        return await self.journal.states("root = ?", root)

    async def children(self, task: str) -> dict[str, State]:
        return await self.journal.states("parent = ?", task)

    async def state(self, task: str) -> State | None:
        return (await self.journal.states("task = ?", task)).get(task)

    async def find(self, task: str) -> tuple[str, State]:
        """A task's root and state. Raises `UnknownTask`."""
        rows = await self.journal.read("task = ?", task)
        if (state := fold(rows, {}).get(task)) is None:
            raise UnknownTask(f"there is no task {task}: `callboard tasks list` shows them all")
        return rows[0].root, state

    async def recording(self, task: str) -> Recording:
        intent = (await self.find(task))[1].intent
        if intent.job is None:
            raise WrongRequest(f"{task} is a {intent.kind}: name an agent or a flow to replay")
        resolution = await self.resolution(intent.job.resolution)
        parts = history((await self.children(task)).values())
        return Recording(intent=intent, resolution=resolution, parts=parts)

    async def in_one_conversation(self, *roots: str) -> bool:
        jobs = [(await self.find(root))[1].intent.job for root in roots]
        return len({job.scope for job in jobs if job}) == 1

    def exempt(self, scope: str, tool: str) -> None:
        """Spare `tool` approval in a tree, or in a conversation: in the jobs with that scope."""
        self.journal.append("exemption", "", f"{scope} allows", "", tool.encode())
        self._exempt.setdefault(scope, set()).add(tool)

    async def exemptions(self, scope: str) -> set[str]:
        """The tools that are exempt. Later ones appear in the same set."""
        rows = await self.journal.read("parent = ?", f"{scope} allows")
        tools = self._exempt.setdefault(scope, set())
        tools.update(row.body.decode() for row in rows)
        return tools

    async def turns(self, conversation: str, start: int, before: str = "") -> Turns:
        rows = await self.journal.read("parent = ? AND kind = 'turn'", conversation)
        ids = list(takewhile(before.__ne__, (row.task for row in rows)))
        page: list[Turn] = []
        size = 0
        for first in range(start, len(ids), _TURNS_AT_ONCE):
            batch = ids[first : first + _TURNS_AT_ONCE]
            turns = {id: self._done[id] for id in batch if id in self._done}
            if unread := [id for id in batch if id not in turns]:
                turns |= await self._read_turns(unread)
            for number, id in enumerate(batch, first):
                if turn := turns.get(id):
                    size += sum(record.size() for record in (turn.task, *turn.parts))
                    if page and size > PAGE_BYTES:
                        return Turns(turns=page, next=number)
                    page.append(turn)
        return Turns(turns=page)

    async def _read_turns(self, ids: list[str]) -> dict[str, Turn]:
        among = f"IN ({', '.join('?' * len(ids))})"
        tasks = await self.journal.states(f"task {among}", *ids)
        parts: dict[str, list[State]] = {id: [] for id in ids}
        for child in (await self.journal.states(f"parent {among}", *ids)).values():
            if child.intent.part:
                parts[child.intent.parent].append(child)
        if len(self._done) > _TURNS_KEPT:
            self._done.clear()
        turns = {}
        for id, task in tasks.items():
            turns[id] = Turn(
                task=abridged(task.record()), parts=[*map(abridged, history(parts[id]))]
            )
            if task.outcome and task.outcome.status == "done":
                self._done[id] = turns[id]
        return turns


class JournalRegistry:
    def __init__(self, nursery: trio.Nursery, control_address: str, mailbox: str) -> None:
        self.open: dict[str, OpenJournal] = {}
        self._nursery, self._control_address, self._mailbox = nursery, control_address, mailbox
        self.own: OpenJournal | None = None
        self.closed = False
        self._changing = trio.Lock()

    async def take(self, id: str = "") -> OpenJournal:
        """The journal `id`, or this supervisor's own. Raises `Taken` if another process has it."""
        book = self._known(id)
        if book is None:
            with trio.CancelScope(shield=True):
                async with self._changing:
                    book = self._known(id) or await self._adopt(id)
        assert book is not None
        book.users += 1
        return book

    def _known(self, id: str) -> OpenJournal | None:
        if id:
            return self.open.get(id)
        return self.own if self.own and not self.own.journal.failure else None

    async def _adopt(self, id: str) -> OpenJournal:
        if self.closed:
            raise Closed("the runtime has closed")
        book = OpenJournal(Journal(id, self._control_address, self._mailbox))
        self._nursery.start_soon(self._write, book)
        try:
            await book.open()
        except BaseException:
            book.writer.cancel()
            await book.journal.close()
            raise
        self.open[book.journal.id] = book
        if not id:
            self.own = book
        return book

    async def _write(self, book: OpenJournal) -> None:
        with book.writer:
            await book.journal.write()

    async def give_back(self, book: OpenJournal) -> None:
        """An adopted journal is let go as soon as it is idle, and a failed one to be reopened."""
        book.users -= 1
        if not book.users and (book is not self.own or book.journal.failure):
            await self._close(book)

    @asynccontextmanager
    async def using(self, id: str = "") -> AsyncIterator[OpenJournal]:
        book = await self.take(id)
        try:
            yield book
        finally:
            await self.give_back(book)

    async def close(self) -> None:
        """Give every journal up, for good."""
        self.closed = True
        for book in list(self.open.values()):
            await self._close(book)

    async def _close(self, book: OpenJournal) -> None:
        if self.open.get(book.journal.id) is book:
            del self.open[book.journal.id]
            with trio.CancelScope(shield=True):
                async with self._changing:
                    await book.close()
