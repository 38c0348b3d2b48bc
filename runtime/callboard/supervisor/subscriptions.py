"""Waits for a task, and follows its events. Each watcher reads the journal at its own pace.

Nothing is reported until it is on disk, so a crash undoes nothing that a client has been told.
Streamed text is the exception: it is served from memory, and is never stored.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import trio

from callboard_actors.core import Ref
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.events import Event
from callboard_actors.protocol.messages import IsBlocked, Watched
from callboard_actors.protocol.tasks import failure
from callboard_bus import CallboardError

from ..journal import projections
from ..journal.projections import EventProjection
from ..journal.queries import Location
from ..journal.records import JournalError, Row
from ..journal.state import Phase, TaskState, always_live, never_live
from .control import find
from .messages import Batch, Closed, Cursor, TaskReport
from .open_journals import OpenJournal
from .task_tree import LiveTask, TaskTree, TextPiece

_PAUSE = 0.02
"""The pause between batches, and between checks of flows that are about to become idle."""
_KEEP_SECONDS = 60.0
_MAX_WATCHERS = 64
"""For how long, and for how many watchers of a tree, a subscription is kept between requests."""


@dataclass
class EventSubscription:
    """What one watcher of a tree needs from one request to the next."""

    projection: EventProjection
    texts: Sequence[TextPiece] = ()
    """The tree's streamed text, which stays readable here after the tree has ended."""
    kept_at: float = 0


class Subscriptions:
    """Makes watchers, and keeps their subscriptions so that a request reads only the new rows."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self.nursery = nursery
        self._kept: OrderedDict[str, deque[EventSubscription]] = OrderedDict()

    async def watcher(self, store: OpenJournal, id: str, unattended: bool) -> Watcher:
        root, task = await find(store, id)
        return Watcher(self, store, Location(root, task.intent.parent, id), unattended)

    async def take(self, store: OpenJournal, root: str, row: int) -> EventSubscription:
        """Return a subscription that has applied the rows of a tree up to the number `row`."""
        kept = self._kept.get(root) or deque()
        for index, found in enumerate(kept):
            if found.projection.position == row:
                del kept[index]
                return found
        subscription = EventSubscription(EventProjection(), kept[-1].texts if kept else ())
        if row:
            async with aclosing(store.rows(root, large=True)) as batches:
                async for rows in batches:
                    for each in rows:
                        if each.number > row:
                            return subscription
                        subscription.projection.apply(each)
        return subscription

    def keep(self, root: str, subscription: EventSubscription) -> None:
        """Keep a subscription for its watcher's next request, and drop abandoned ones."""
        now = subscription.kept_at = trio.current_time()
        self._kept.setdefault(root, deque(maxlen=_MAX_WATCHERS)).append(subscription)
        self._kept.move_to_end(root)
        while not (oldest := next(iter(self._kept.values()))) or (
            now - oldest[-1].kept_at > _KEEP_SECONDS
        ):
            self._kept.popitem(last=False)


@dataclass
class Watcher:
    """One request to wait for a task or to watch it."""

    subscriptions: Subscriptions
    store: OpenJournal
    location: Location
    unattended: bool
    """Whether the wait also ends once the task can do nothing more without an answer."""

    @property
    def _tree(self) -> TaskTree | None:
        return self.store.trees.get(self.location.root)

    async def wait(self) -> TaskReport:
        if (tree := self._tree) and tree.id == self.location.task:
            await tree.idle_possible.wait()
        while (tree := self._tree) and not await self._is_over(tree):
            await self._wait_for_change(tree)
        return await self.report()

    async def watch(self, cursor: Cursor) -> Batch:
        """Return the next events after `cursor`, or the report if there will be no more."""
        root = self.location.root
        subscription = await self.subscriptions.take(self.store, root, cursor.row)
        report = None
        try:
            while True:
                if tree := self._tree:
                    subscription.texts = tree.texts
                    if not tree.watched:
                        self._start_streaming(tree)
                version = tree.version if tree else 0
                over = tree is None or await self._is_over(tree)
                batch = await self._next_batch(tree, subscription, cursor)
                if batch.cursor != cursor:
                    return batch
                if over and self._tree is tree and (tree is None or version == tree.version):
                    events = [] if tree else subscription.projection.unsupervised()
                    report = await self.report()
                    return batch.model_copy(update={"events": events, "report": report})
                if tree and version == tree.version:
                    await self._wait_for_change(tree)
                    await trio.sleep(_PAUSE)
        finally:
            if report is None:
                self.subscriptions.keep(root, subscription)
            elif subscription.texts:  # A watcher that starts soon afterwards gets the text too.
                self.subscriptions.keep(
                    root, EventSubscription(EventProjection(), subscription.texts)
                )

    async def _next_batch(
        self, tree: TaskTree | None, subscription: EventSubscription, cursor: Cursor
    ) -> Batch:
        projection, texts = subscription.projection, subscription.texts
        root, rows = self.location.root, list[Row]()
        if tree is None or tree.last_row > cursor.row:
            async with aclosing(self.store.rows(root, cursor.row, large=True)) as batches:
                rows = await anext(batches, rows)
        numbered: list[tuple[float, int, Event]] = []
        for row in rows:
            numbered += ((row.number, row.number, event) for event in projection.apply(row))
        if rows:
            numbered = [each for each in numbered if await self._is_current(each[2])]
            await self._sync()
        last_row, last_text = rows[-1].number if rows else cursor.row, cursor.text
        if not (texts and texts[-1].number >= last_text):
            last_text = 0  # A resumed task numbers its texts from the start again.
        fresh = [*takewhile(lambda piece: piece.number > last_text, reversed(texts))]
        for number, after, task, text in reversed(fresh):
            if after > last_row:
                break
            if number > last_text + 1:
                gap: Event = {"type": "gap", "missed": number - last_text - 1}
                numbered.append((after + 0.5, number - 1, gap))
            numbered.append((after + 0.5, number, {"type": "text", "task": task, "text": text}))
            last_text = number
        numbered.sort(key=lambda each: each[0])
        return Batch(
            events=[event for _, _, event in numbered],
            numbers=[number for _, number, _ in numbered],
            cursor=Cursor(row=last_row, text=last_text),
        )

    async def _is_current(self, event: Event) -> bool:
        """Return False for a question that has been answered or cancelled since it was asked."""
        if event["type"] != "question":
            return True
        live = (tree := self._tree) and tree.tasks.get(event["task"])
        location = Location(self.location.root, event["parent"], event["task"])
        question = live or await self.store.state(location)
        return question is not None and question.phase is Phase.PENDING

    def _start_streaming(self, tree: TaskTree) -> None:
        """Tell the running turns that they are watched. Later turns learn it from their permit."""

        async def tell(runner: Ref[Any]) -> None:
            with suppress(CallboardError):
                await runner.tell(Watched())

        tree.watched = True
        for run in tree.attempts.values():
            if run.runner and any(c.intent.kind == "model" for c in run.task.children.values()):
                self.subscriptions.nursery.start_soon(tell, run.runner)

    async def _is_over(self, tree: TaskTree) -> bool:
        """Return whether the wait for the task can end."""
        task = tree.tasks.get(self.location.task)
        if task is None:
            # In a tree that is being replayed, the task may still be to come.
            state = None if not self.location.parent else await self.store.state(self.location)
            return state is None or state.outcome is not None or not tree.tasks
        version = tree.version
        if (flows := _flows_to_ask(task, self.unattended)) is None:
            return False
        return await self._are_blocked(flows) and version == tree.version

    async def _are_blocked(self, flows: list[LiveTask]) -> bool:
        """Ask from another trio task, because a cancelled ask would get a busy node drained."""
        replies: list[bool] = []
        asked = trio.Event()

        async def ask() -> None:
            with suppress(CallboardError):
                for runner in [flow.run.runner for flow in flows if flow.run and flow.run.runner]:
                    replies.append(await runner.ask(IsBlocked()))
            asked.set()

        self.subscriptions.nursery.start_soon(ask)
        await asked.wait()
        return sum(replies) == len(flows)

    async def _wait_for_change(self, tree: TaskTree) -> None:
        task = tree.tasks.get(self.location.task)
        if task and _flows_to_ask(task, self.unattended) is None:
            await tree.changes.wait()
        else:
            await trio.sleep(_PAUSE)

    async def _sync(self) -> None:
        with suppress(JournalError):
            await self.store.journal.sync()
        if self.store.journal.closed:  # That is no failure of the task.
            raise Closed("The runtime has closed.")

    async def report(self) -> TaskReport:
        """Return the task's current status, once the rows that it follows from are on disk."""
        journal = self.store.journal
        report, was_sound = await self._read_report(), journal.failure is None
        await self._sync()
        return _failed(journal.failure) if was_sound and journal.failure else report

    async def _read_report(self) -> TaskReport:
        store, id = self.store, self.location.task
        if (tree := self._tree) and (task := tree.tasks.get(id)):
            return _unfinished(task, tree.root, always_live, tree.usage)
        if (state := await store.state(self.location)) and state.outcome:
            return _finished(state)
        if store.journal.failure:
            return _failed(store.journal.failure)
        states = await store.tree(self.location.root)
        if states[id].outcome:  # It ended while the tree was being read.
            return _finished(await store.complete(states[id]))
        running = tree.tasks if (tree := self._tree) else {}
        is_live = (lambda task: task.intent.id in running) if running else never_live
        usage = projections.usage_by_task(states)
        return _unfinished(states[id], states[self.location.root], is_live, usage)


def _failed(error: JournalError) -> TaskReport:
    return TaskReport(status="failed", reason=str(error), outcome=failure("journal", str(error)))


def _finished(task: TaskState) -> TaskReport:
    outcome = task.outcome
    assert outcome
    return TaskReport(
        status=outcome.status,
        kind=task.intent.kind,
        reason=outcome.error,
        outcome=outcome,
        usage=outcome.usage or Usage(),
    )


def _unfinished(
    task: TaskState, root: TaskState, is_live: Callable[[TaskState], bool], usage: dict[str, Usage]
) -> TaskReport:
    status, reason = task.status(is_live)
    questions = projections.open_questions(root, is_live)
    return TaskReport(
        status=status,
        kind=task.intent.kind,
        reason=reason,
        usage=usage.get(task.intent.id, Usage()),
        questions=[projections.question_event(question.intent) for question in questions],
    )


def _flows_to_ask(top: LiveTask, unattended: bool) -> list[LiveTask] | None:
    """Return the running flows that could still make progress, or None if some task surely will."""
    if top.tree.suspension:
        return None
    flows, tasks = [], [top]
    for task in tasks:
        attempt = task.run and task.run.attempt
        if task.ending:
            return None
        if task.intent.kind == "question":
            if not (unattended or task.is_paused):
                return None
        elif not task.is_flow or task.is_paused == bool(attempt):
            return None  # It is a running call, or a flow that is about to start or to pause.
        elif attempt and not task.children:
            return None
        elif attempt:
            flows.append(task)
        tasks += task.children.values()
    return flows
