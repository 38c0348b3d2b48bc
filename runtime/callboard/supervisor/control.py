"""Starts, resumes, pauses, cancels and answers tasks, on behalf of clients.

Each operation reads a task's state and acts on it with no `await` in between. So two of them, or
one of them and a replay, cannot both decide the same task. Each returns only once its decision is
on disk.
"""

import logging
import time
from typing import Any

import trio

from callboard_actors.core import System
from callboard_actors.protocol.specs import Problem
from callboard_actors.protocol.tasks import (
    STEPS,
    Intent,
    Job,
    Kind,
    Limits,
    Outcome,
    Question,
    cancellation,
)
from callboard_actors.tools.approval import ALWAYS
from callboard_bus import CallboardError
from callboard_bus.codec import decode, encode, pack

from ..journal import projections
from ..journal.records import JournalError, Transition
from ..journal.state import Phase, TaskState, never_live
from .answers import approved_by, read_answer
from .messages import WrongRequest
from .open_journals import JournalRegistry, OpenJournal
from .resume import reopenings, seconds_used
from .task_supervisor import TaskSupervisor
from .task_tree import LiveTask, TaskTree
from .tracing import Tracing

log = logging.getLogger("callboard.supervisor")


class TaskControl:
    """Gives each tree that has to run a `TaskSupervisor`."""

    def __init__(self, system: System) -> None:
        self._system, self._registry = system, system.attached(JournalRegistry)
        self.tracing = Tracing()

    async def start(
        self,
        store: OpenJournal,
        job: Job,
        input: bytes,
        limits: Limits,
        warnings: tuple[Problem, ...] = (),
        id: str = "",
    ) -> str:
        """Start a top-level task, and return its id once a kill could no longer lose it."""
        agent = (await store.resolution(job.resolution)).agent
        store.journal.require_writable()
        id = id or f"{store.journal.id}-{store.journal.last + 1}"
        kind: Kind = "agent" if job.flow.id == "react" else "flow"
        intent = Intent(
            id=id,
            kind=kind,
            target=agent if kind == "agent" else job.flow.id,
            input=input,
            repeatable=True,
            by_model=job.by_model,
            job=job.model_copy(update={"scope": job.conversation or id}),
        )
        tree = TaskTree(store, id, limits, self.tracing.tracer, resumed=False)
        tree.root = LiveTask.admit(tree, intent, None)
        tree.set_limits(limits)
        for warning in warnings:
            tree.root.record("warning", warning.message)
        log.info("Task %s is started.", id)
        await self._supervise(tree)
        await store.journal.sync()
        return id

    async def _supervise(self, tree: TaskTree) -> None:
        self._registry.add_tree(tree)
        name = f"task:{tree.id}" + (f":{tree.journal.last}" if tree.resumed else "")
        with trio.CancelScope(shield=True):
            try:
                await self._system.spawn(TaskSupervisor, tree.id, name=name, restart="temporary")
            except CallboardError as error:  # It is also raised if the tree has ended already.
                log.info("The supervisor of task %s ended while it started: %s.", tree.id, error)
                await self._registry.remove_tree(tree)

    async def resume(
        self, store: OpenJournal, id: str, retry_lost: bool, limits: dict[str, Any]
    ) -> str:
        """Let a task's tree continue, and return the id of its root."""
        root, _ = await find(store, id)
        while True:
            if (tree := store.trees.get(root)) is None:
                await store.journal.verify()
                states = await store.tree(root)
                if root not in store.trees:
                    await self._restore(store, states, root, retry_lost, limits)
                    break
            elif tree.root.ending or tree.closing.is_set():
                await tree.changes.wait()
            else:
                store.journal.require_writable()
                _unpause(tree.tasks.get(id) or tree.root, limits)
                break
        await store.journal.sync()
        return root

    async def _restore(
        self,
        store: OpenJournal,
        states: dict[str, TaskState],
        id: str,
        retry_lost: bool,
        limits: dict[str, Any],
    ) -> None:
        root = states[id]
        if root.outcome and root.phase is not Phase.FAILED:
            return
        store.journal.require_writable()
        limited = Limits(**(dict(root.limits or ()) | limits))
        tree = TaskTree(store, id, limited, self.tracing.tracer, resumed=True)
        tree.clock_zero -= seconds_used(states, id)
        for state, name in list(reopenings(states, id, retry_lost)):
            transition = Transition(name=name)
            state.apply(transition, tree.append("mark", state.intent, encode(transition)).time)
        tree.usage = projections.usage_by_task(states)
        started = (each for each in states.values() if each.attempts and each is not root)
        tree.descendants = sum(each.is_flow and each.intent.by_model for each in started)
        tree.root = LiveTask.restore(tree, root, None)
        tree.set_limits(limited)
        if root.phase is Phase.CANCELLING:
            tree.root.end(cancellation("it was cancelled"))
        log.info("Task %s is resumed.", id)
        await self._supervise(tree)


async def find(store: OpenJournal, id: str) -> tuple[str, TaskState]:
    """Return a task's root and its state, which is a `LiveTask` if it is running here."""
    if (task := _live(store, id)) is None:
        root, stored = await store.find(id)
        if (task := _live(store, id)) is None:
            return root, stored
    return task.tree.id, task


def _live(store: OpenJournal, id: str) -> LiveTask | None:
    trees = [store.trees[id]] if id in store.trees else store.trees.values()
    return next((tree.tasks[id] for tree in trees if id in tree.tasks), None)


def _unpause(top: LiveTask, limits: dict[str, Any]) -> None:
    tree = top.tree
    if limits:
        tree.set_limits(Limits(**(dict(tree.limits) | limits)))
    for task in [*top.ancestry(), *top.family()]:
        if task.paused:
            log.info("Task %s is resumed.", task.intent.id)
            task.record("resumed")
    for run in list(tree.attempts.values()):
        run.release_held_calls()


async def pause(store: OpenJournal, id: str) -> None:
    """Let nothing new start in a flow or below it. Its running tools continue."""
    _, task = await find(store, id)
    if not task.is_flow:
        kind = task.intent.kind
        raise WrongRequest(f"{id} is a {kind}, which cannot pause. Cancel it instead.")
    if isinstance(task, LiveTask) and not task.paused:
        log.info("Task %s is paused.", id)
        task.record("stopped")
        task.tree.idle_possible.set()
        for below in task.family():
            if below.run:
                below.run.end_attempt_if_due()
        await store.journal.sync()


async def cancel(store: OpenJournal, id: str) -> None:
    """End a task permanently, and return once all its work has stopped."""
    root, task = await find(store, id)
    if task.intent.kind in STEPS:
        raise WrongRequest(f"{id} is a step of the flow {task.intent.parent}. Cancel that flow.")
    store.journal.require_writable()
    while isinstance(task, LiveTask):
        tree = task.tree
        task.cancel("it was cancelled")
        await (task.wait_closed() if task.parent else tree.wait_removed())
        root, task = await find(store, id)  # It may have failed first, and have been resumed.
    if task.outcome is None or (id == root and task.phase is Phase.FAILED):
        _decide(store, root, task, cancellation("it was cancelled"))
    await store.journal.sync()


async def answer(store: OpenJournal, id: str, value: Any) -> str:
    """Answer a question. Return the id of its root if nobody is running that, or else nothing."""
    root, _ = await find(store, id)
    job = (await find(store, root))[1].intent.job
    task: TaskState | None = _live(store, id)
    if task is None or task.intent.kind != "question":
        stored = _only_open_question(await store.tree(root), id)
        task = _live(store, stored.intent.id) or stored
    store.journal.require_writable()
    question = decode(Question, task.intent.input)
    outcome = Outcome(value=pack(given := read_answer(question, value)))
    if job and question.approves and given == ALWAYS:
        store.save_exemption(job.scope, question.approves)
        for other in list(store.trees[root].tasks.values()) if root in store.trees else ():
            if approved_by(other.intent) == question.approves:
                other.end(outcome)
    log.info("Question %s is answered.", task.intent.id)
    if isinstance(task, LiveTask):
        task.end(outcome)
        await task.wait_closed()
        if task.outcome != outcome:
            raise JournalError(
                f"The answer to {task.intent.id} was not recorded, because its task was being "
                f"stopped. Resume {root}, and answer again."
            )
    else:
        _decide(store, root, task, outcome)
    await store.journal.sync()
    return "" if root in store.trees else root


def _decide(store: OpenJournal, root: str, task: TaskState, outcome: Outcome) -> None:
    """End a task that nobody is working on. A replay finds the outcome when it reaches the call."""
    store.journal.require_writable()  # A failed journal's reads lack its last rows.
    intent, tree = task.intent, store.trees.get(root)
    store.invalidate_index(root)
    if tree is None:
        store.journal.append("outcome", root, intent.parent, intent.id, encode(outcome))
        return
    tree.append("outcome", intent, encode(outcome))
    flow = tree.tasks.get(intent.parent)
    if loaded := flow and flow.run and flow.run.unfinished.get(intent.id):
        loaded.finish(outcome, time.time())


def _only_open_question(states: dict[str, TaskState], id: str) -> TaskState:
    """Return the question `id`, or else the only open question below the task `id`."""
    task = states[id]
    questions = projections.open_questions(task, never_live)
    if len(questions) > 1:
        ids = ", ".join(question.intent.id for question in questions)
        raise WrongRequest(f"{id} has {len(questions)} open questions. Name one of {ids}.")
    if not questions:
        answered = task.intent.kind == "question" and task.phase is Phase.DONE
        raise WrongRequest(f"{id} {'has been answered' if answered else 'has no open question'}.")
    return questions[0]
