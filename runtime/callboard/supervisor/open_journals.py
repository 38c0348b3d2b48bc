"""The journals that this process has open: its own, and those that it has adopted for a while."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import trio

from callboard_actors.core import System
from callboard_actors.protocol.tasks import failure

from ..journal import index
from ..journal.files import JournalFiles
from ..journal.projections import Summary, summary
from ..journal.queries import JournalReader
from ..journal.records import JournalError
from ..journal.state import always_live, never_live
from ..journal.store import Journal, explaining
from .messages import Closed

if TYPE_CHECKING:
    from .task_tree import TaskTree


class OpenJournal(JournalReader):
    """A journal with its index file, and the trees that are running in it."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self.trees: dict[str, TaskTree] = {}
        self.users = 0
        self.delete_on_close = False
        self.writer = trio.CancelScope()
        self._turn_locks = WeakValueDictionary[str, trio.StrictFIFOLock]()
        self._index = journal.path.with_suffix(".index")
        self._inherited = 0
        """How many bytes of the index earlier owners wrote."""
        self._lines: dict[str, bytes] = {}
        """The rest of the index: the latest line about each task."""
        self._stale: set[str] = set()
        """The top-level tasks whose summaries must be computed from their rows when needed."""
        journal.on_failure = self._suspend_all

    def turn_lock(self, conversation: str) -> trio.StrictFIFOLock:
        """Return the lock by which the messages to a conversation run one at a time, in order."""
        return self._turn_locks.setdefault(conversation, trio.StrictFIFOLock())

    def _suspend_all(self, error: JournalError) -> None:
        for tree in self.trees.values():
            tree.suspend(failure("journal", str(error)))

    async def open_index(self) -> None:
        self._inherited = index.unseal(self._index)
        if not self._inherited:
            await self._rebuild_index()

    async def _rebuild_index(self) -> None:
        roots = await self.roots()
        self._stale |= {id for id in roots.keys() - self._lines if roots[id].outcome is None}
        lines = {id: index.line_of(summary(root, always_live)) for id, root in roots.items()}
        self._inherited, self._lines = 0, lines | self._lines
        index.rewrite(self._index, 0, self._lines.values(), sealed=False)

    def update_index(self, task: Summary) -> None:
        line = self._lines[task.id] = index.line_of(task)
        self._stale.discard(task.id)
        if not self.journal.closed:
            index.add(self._index, line)

    def invalidate_index(self, root: str) -> None:
        self._stale.add(root)

    async def summaries(self) -> list[Summary]:
        """Return the top-level tasks with their current statuses."""
        earlier, intact = index.read(self._index, self._inherited)
        if not intact:
            await self._rebuild_index()
        while ids := self._stale - self.trees.keys():
            for id in ids:
                states = await self.tree(id)
                if id in states and id not in self.trees:
                    self.update_index(summary(states[id], never_live))
                self._stale.discard(id)
        later = map(Summary.model_validate_json, self._lines.values())
        found = {each.id: each for each in (*(earlier if intact else ()), *later)}
        live = {id: summary(tree.root, always_live) for id, tree in self.trees.items()}
        return list((found | live).values())

    async def close(self) -> None:
        exact = not (self._stale or self.trees or self.journal.failure)
        index.rewrite(self._index, self._inherited, self._lines.values(), sealed=exact)
        self.writer.cancel()
        await self.journal.close(delete=self.delete_on_close)


class JournalRegistry:
    """Opens journals on demand, and closes an adopted one as soon as nothing uses it.

    It belongs to the supervisor's node, so it outlives a restart of any actor that uses it.
    """

    def __init__(self, system: System) -> None:
        self.open: dict[str, OpenJournal] = {}
        self.own: OpenJournal | None = None
        """The journal that new tasks are written to."""
        self.closed = False
        self.mailbox = ""
        """Where other processes send their requests about the open journals."""
        self._system = system
        self._changing = trio.Lock()

    def open_files(self, id: str) -> JournalFiles:
        with explaining(id or "of this runtime", "opened"):
            return JournalFiles(id)

    @asynccontextmanager
    async def using(self, id: str = "") -> AsyncIterator[OpenJournal]:
        """Hold the journal `id`, or this process's own. Raises `Locked` if another has it."""
        store = self._known(id)
        if store is None:
            with trio.CancelScope(shield=True):
                async with self._changing:
                    store = self._known(id) or await self._open(id)
        assert store is not None
        store.users += 1
        try:
            yield store
        finally:
            await self._release(store)

    def _known(self, id: str) -> OpenJournal | None:
        if id:
            return self.open.get(id)
        return self.own if self.own and not self.own.journal.failure else None

    async def _open(self, id: str) -> OpenJournal:
        if self.closed:
            raise Closed("The runtime has closed.")
        store = OpenJournal(Journal(files := self.open_files(id)))
        self._system.local_node.nursery.start_soon(_write, store)
        try:
            with suppress(OSError):  # On a full disk, a journal must still open to be read.
                files.lock.sign(self._system.control_address, self.mailbox)
            await store.open_index()
        except BaseException:
            store.writer.cancel()
            await store.journal.close()
            raise
        self.open[store.journal.id] = store
        if not id:
            self.own = store
        return store

    def add_tree(self, tree: TaskTree) -> None:
        """Register a tree that is about to run. Its journal stays open until `remove_tree`."""
        store = tree.store
        store.update_index(summary(tree.root, always_live))
        store.trees[tree.id] = tree
        store.users += 1

    async def remove_tree(self, tree: TaskTree) -> None:
        """Forget a tree whose work has stopped. A second call does nothing."""
        store = tree.store
        if tree.is_removed:
            return
        del store.trees[tree.id]
        store.invalidate_index(tree.id)
        if tree.root.outcome:
            tree.guard(lambda: store.update_index(summary(tree.root, never_live)))
        tree.idle_possible.set()
        tree.changed()
        await self._release(store)

    async def _release(self, store: OpenJournal) -> None:
        """A journal that has failed is closed too, so that the next request opens it afresh."""
        store.users -= 1
        if not store.users and (store is not self.own or store.journal.failure):
            await self._close(store)

    async def close(self) -> None:
        """Close every journal, and open no more."""
        self.closed = True
        for store in list(self.open.values()):
            await self._close(store)

    async def _close(self, store: OpenJournal) -> None:
        if self.open.get(store.journal.id) is store:
            del self.open[store.journal.id]
            with trio.CancelScope(shield=True):
                async with self._changing:
                    await store.close()


async def _write(store: OpenJournal) -> None:
    with store.writer:
        await store.journal.write()
