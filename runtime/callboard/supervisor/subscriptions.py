"""Waiting for a task, and following its events. A watcher reads the journal at its own pace.

Nothing is reported until it is on disk, so a crash takes back nothing that anyone has been told.
"""

from contextlib import suppress
from dataclasses import dataclass

import trio

from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.events import (
    Event,
)
from callboard_actors.protocol.messages import IsBlocked, Watched
from callboard_actors.protocol.tasks import Intent, failure
from callboard_bus import CallboardError
from callboard_bus.codec import decode

from ..journal import projections
from ..journal.records import JournalError, Row, State
from ..journal.store import BATCH
from .messages import Batch, Cursor, TaskReport
from .open_journals import OpenJournal
from .task_tree import LiveTask, TaskTree

_SETTLING = 0.02
"""The pause between batches, and between looks at flows that are about to come to rest."""


@dataclass
class Watcher:
    book: OpenJournal
    root: str
    task: str
    unattended: bool
    nursery: trio.Nursery

    async def wait(self) -> TaskReport:
        trees = self.book.trees
        if self.task in trees:
            await trees[self.task].idle_possible.wait()
        while (tree := trees.get(self.root)) and not await self._is_over(tree):
            await self._wait_for_news(tree)
        return await self.report()

    async def watch(self, cursor: Cursor) -> Batch:
        while True:
            if (tree := self.book.trees.get(self.root)) and not tree.watched:
                self._start_streaming(tree)
            version = tree.version if tree else 0
            over = tree is None or await self._is_over(tree)
            report = await self.report() if over and tree else None
            where = "root = ? AND number > ?"
            rows = await self.book.journal.read(where, self.root, cursor.row, limit=BATCH)
            ended = (each for each in reversed(self.book.recently_ended) if each.id == self.root)
            batch = await _batch(self.book, tree or next(ended, None), rows, cursor)
            await self._sync()
            if over and len(rows) < BATCH:
                return batch.model_copy(update={"report": report or await self.report()})
            if batch.cursor != cursor:
                return batch
            if tree and version == tree.version:
                await self._wait_for_news(tree)
                await trio.sleep(_SETTLING)

    def _start_streaming(self, tree: TaskTree) -> None:
        """Later turns learn that they are watched as they begin. Running ones have to be told."""

        async def tell(flow: LiveTask) -> None:
            with suppress(CallboardError):
                if flow.runner:
                    await flow.runner.tell(Watched())

        tree.watched = True
        for entry in tree.entries.values():
            if entry.parent and entry.intent.kind == "model":
                self.nursery.start_soon(tell, entry.parent)

    async def _is_over(self, tree: TaskTree) -> bool:
        entry = tree.entries.get(self.task)
        if entry is None:
            # In a tree that is being replayed, a task may be still to come.
            state = None if self.task == tree.id else await self.book.state(self.task)
            return state is None or state.outcome is not None or not tree.entries
        version = tree.version
        if (flows := _flows_to_ask(entry, self.unattended)) is None:
            return False
        return await self._are_blocked(flows) and version == tree.version

    async def _are_blocked(self, flows: list[LiveTask]) -> bool:
        """Asked from another task: to cancel the ask would get a node that is busy drained."""
        replies: list[bool] = []
        asked = trio.Event()

        async def ask() -> None:
            with suppress(CallboardError):
                for runner in [flow.runner for flow in flows if flow.runner]:
                    replies.append(await runner.ask(IsBlocked()))
            asked.set()

        self.nursery.start_soon(ask)
        await asked.wait()
        return sum(replies) == len(flows)

    async def _wait_for_news(self, tree: TaskTree) -> None:
        entry = tree.entries.get(self.task)
        if entry and _flows_to_ask(entry, self.unattended) is None:
            await tree.wait_for_change()
        else:
            await trio.sleep(_SETTLING)

    async def _sync(self) -> None:
        with suppress(JournalError):
            await self.book.journal.sync()

    async def report(self) -> TaskReport:
        journal, task = self.book.journal, self.task
        if (tree := self.book.trees.get(self.root)) and task in tree.entries:
            report = _unfinished(task, tree.states(), tree)
        elif (state := await self.book.state(task)) and (outcome := state.outcome):
            report = TaskReport(
                status=outcome.status,
                kind=state.intent.kind,
                reason=outcome.error,
                outcome=outcome,
                usage=outcome.usage or Usage(),
            )
        elif journal.failure:
            report = _failed(journal.failure)
        else:
            states = await self.book.states(self.root)
            report = _unfinished(task, states, self.book.trees.get(self.root))
        sound = journal.failure is None
        await self._sync()
        return _failed(journal.failure) if sound and journal.failure else report


def _failed(error: JournalError) -> TaskReport:
    return TaskReport(status="failed", reason=str(error), outcome=failure("journal", str(error)))


def _unfinished(task: str, states: dict[str, State], tree: TaskTree | None) -> TaskReport:
    found = projections.statuses(states, tree.entries if tree else ())
    questions = [
        projections.question_event(other.intent)
        for id, other in states.items()
        if other.intent.kind == "question" and found[id][0] == "waiting"
    ]
    return TaskReport(
        status=found[task][0],
        kind=states[task].intent.kind,
        reason=found[task][1],
        outcome=states[task].outcome,
        usage=(tree.usage if tree else projections.usage_by_task(states)).get(task, Usage()),
        questions=questions,
    )


def _flows_to_ask(entry: LiveTask, unattended: bool) -> list[LiveTask] | None:
    """The running flows that could still move the task on; None if something certainly will."""
    if entry.ending or entry.tree.suspension:
        return None
    if entry.intent.kind == "question":
        return [] if unattended or entry.paused else None
    if not entry.is_flow or (entry.attempt is None and not entry.paused):
        return None
    if entry.attempt and (entry.paused or not entry.children):
        return None
    flows = [entry] if entry.attempt else []
    for child in entry.children.values():
        if (below := _flows_to_ask(child, unattended)) is None:
            return None
        flows += below
    return flows


async def _batch(
    book: OpenJournal, tree: TaskTree | None, rows: list[Row], cursor: Cursor
) -> Batch:
    horizon = rows[-1].number if len(rows) == BATCH else book.journal.last
    intents = await _intents(book, rows)
    numbered: list[tuple[float, int, Event]] = []
    for row in rows:
        intent = intents[row.task]
        unanswered = row.kind == "intent" and intent.kind == "question"
        if unanswered:
            unanswered = _is_open(await book.state(row.task))
        events = projections.events(row, intent, unanswered)
        numbered += ((row.number, row.number, event) for event in events)
    last_row, last_text = rows[-1].number if rows else cursor.row, cursor.text
    if not (tree and tree.texts and tree.texts[-1][0] >= last_text):
        last_text = 0  # A resumed task numbers its texts afresh.
    for number, after, task, text in tree.texts if tree else ():
        if number > last_text and after <= horizon:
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


async def _intents(book: OpenJournal, rows: list[Row]) -> dict[str, Intent]:
    """Those of the tasks that `rows` are about."""
    found = {row.task: row for row in rows if row.kind == "intent"}
    if earlier := {row.task for row in rows} - found.keys():
        where = f"task IN ({', '.join('?' * len(earlier))}) AND kind = 'intent'"
        found |= {row.task: row for row in await book.journal.read(where, *earlier)}
    return {task: decode(Intent, row.body) for task, row in found.items()}


def _is_open(state: State | None) -> bool:
    return state is not None and state.outcome is None and not state.cancelling
