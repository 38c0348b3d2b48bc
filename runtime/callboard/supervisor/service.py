"""The ledger's public side: what Python programs and other shells ask about tasks.

It shares its actor with the ledger, so both act on the same trees with no message in between.

Starting, resuming and steering the tasks that people start.

Each of these reads a task's state and acts on it with no wait in between. So two of them, or one
and a replay, cannot both decide the same task.
"""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import trio

from callboard_actors.core import handler
from callboard_actors.models.names import replayed_task
from callboard_actors.protocol.messages import GetRecording, Recording
from callboard_actors.protocol.specs import Problem
from callboard_actors.protocol.tasks import (
    FLOWS,
    STEPS,
    Intent,
    Job,
    Kind,
    Limits,
    Outcome,
    Question,
    cancellation,
    failure,
)
from callboard_actors.tools.approval import ALWAYS
from callboard_bus.codec import decode, encode, pack, unpack

from ..journal import projections
from ..journal.records import JournalError, State, Transition, UnknownTask, journal_of
from ..plugins.records import PluginError
from ..plugins.slash_commands import expand_command
from . import conversations
from .answers import approved_by, read_answer
from .forwarding import Forwarder
from .listing import list_tasks
from .messages import (
    Answer,
    AnyTaskRequest,
    Cancel,
    ChangePlugins,
    Close,
    Configure,
    GetCall,
    GetSetup,
    GetTaskRecording,
    GetTaskResolution,
    ListTasks,
    OpenConversation,
    Opened,
    Pause,
    Prune,
    Questions,
    ReserveId,
    Resume,
    Send,
    Show,
    Snapshots,
    StartTask,
    Summaries,
    Transcript,
    Wait,
    Watch,
    WrongRequest,
)
from .open_journals import JournalRegistry, OpenJournal
from .resolve import resolve_setup
from .resume import reopenings, seconds_used
from .subscriptions import Watcher
from .task_supervisor import Dispatcher, TaskSupervisor
from .task_tree import LiveTask, TaskTree
from .tracing import Tracing

_CLOSING = 1.5
"""How long running tools get to stop when the runtime closes. Their nodes are then killed."""


class TaskService(TaskSupervisor):
    def __init__(self, marketplaces: tuple[str, ...] = ()) -> None:
        self._marketplaces = marketplaces

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with super().lifespan():
            self._roots = Roots(self.trees, self.books, self.dispatcher, self.nursery)
            self._router = Forwarder(self.system, self.books, self.nursery, self._serve)
            async with aclosing(self._roots.tracing):
                yield

    @handler
    async def reserve_id(self, message: ReserveId) -> str:
        async with self.books.using() as book:
            journal = journal_of(message.conversation) or book.journal.id
            return f"{journal}-t{secrets.token_hex(6)}"

    @handler
    async def recording(self, message: GetRecording) -> Recording | None:
        found: Recording | None = None
        with suppress(UnknownTask):
            found = await self.route(GetTaskRecording(id=message.task))
        return found

    @handler
    async def start(self, message: StartTask) -> Opened:
        async with self.books.using(journal_of(message.id)) as book:
            setup, problems = await resolve_setup(
                self.system, self._marketplaces, book, message.setup
            )
            if setup is None:
                return Opened(problems=problems)
            job, limits = setup.job, setup.limits
            return await self._begin(book, job, message.input, limits, problems, message.id)

    async def _begin(
        self,
        book: OpenJournal,
        job: Job,
        input: bytes,
        limits: Limits,
        warnings: tuple[Problem, ...] = (),
        id: str = "",
    ) -> Opened:
        """Start a task. One that is a plugin's slash command is recorded as what it stands for."""
        commands = (await book.resolution(job.resolution)).commands
        try:
            if commands and isinstance(task := unpack(input), str):
                input = pack(expand_command(commands, task) or task)
        except PluginError as error:
            return Opened(problems=error.problems)
        if recorded := replayed_task(job.model):
            await self.route(GetTaskRecording(id=recorded))  # It raises if there is none.
            job = job.model_copy(update={"replays": recorded})
        return Opened(id=await self._roots.start(book, job, input, limits, warnings, id))

    @handler
    async def open_conversation(self, message: OpenConversation) -> Opened:
        if id := message.setup.key and conversations.find(message.setup.key):
            return Opened(id=id)
        async with self.books.using() as book:
            setup, problems = await resolve_setup(
                self.system, self._marketplaces, book, message.setup
            )
            id = await conversations.create(book, setup) if setup else ""
        return Opened(id=id, problems=problems)

    @handler
    async def route(self, message: AnyTaskRequest) -> Any:
        return await self._router.route(message)

    async def _serve(self, book: OpenJournal, message: AnyTaskRequest) -> Any:
        id, roots = message.id, self._roots
        match message:
            case Pause():
                return await roots.stop(book, id)
            case Cancel():
                return await roots.cancel(book, id)
            case Answer():
                return await roots.answer(book, id, message.value)
            case Resume():
                return await roots.resume(book, id, message.retry_lost, message.limits)
            case Summaries():
                return await book.summaries()
            case Snapshots():
                return await book.snapshots()
            case GetTaskRecording():
                return await book.recording(id)
            case Transcript():
                return await book.turns(id, message.start)
            case GetCall():
                return (await book.find(id))[1].record()
            case GetSetup():
                return await conversations.setup_of(book, id)
            case GetTaskResolution():
                return await book.resolution(message.checksum)
            case Send():
                return await self._send(book, message)
            case Configure():
                setup = await conversations.setup_of(book, id)
                setup = conversations.changed(setup, message.job, message.limits)
                return await conversations.save(book, setup)
            case ChangePlugins():
                return await self._change_plugins(book, message)
        return await self._look(book, message)

    async def _look(self, book: OpenJournal, message: Wait | Watch | Questions | Show) -> Any:
        id = message.id
        root = id if id in book.trees else (await book.find(id))[0]
        match message:
            case Wait():
                return await Watcher(book, root, id, message.unattended, self.nursery).wait()
            case Watch():
                watcher = Watcher(book, root, id, message.unattended, self.nursery)
                return await watcher.watch(message.cursor)
            case Questions():
                return (await Watcher(book, root, root, False, self.nursery).report()).questions
            case Show():
                states = await book.states(root)
                live = set(book.trees[root].entries if root in book.trees else ())
                return await trio.to_thread.run_sync(projections.tree, states, live, id)

    async def _send(self, book: OpenJournal, message: Send) -> Opened:
        setup = await conversations.setup_of(book, message.id)
        setup = conversations.changed(setup, message.job, message.limits)
        return await self._begin(book, setup.job, message.input, setup.limits, id=message.task)

    async def _change_plugins(self, book: OpenJournal, message: ChangePlugins) -> Opened:
        old = await conversations.setup_of(book, message.id)
        request = conversations.with_plugins(old.resolve, message.add, message.remove)
        wanted = old.model_copy(update={"resolve": request})
        setup, problems = await resolve_setup(self.system, self._marketplaces, book, wanted)
        if setup:
            await conversations.save(book, setup)
        return Opened(id=message.id if setup else "", problems=problems)

    @handler
    async def list_tasks(self, message: ListTasks) -> list[projections.Summary]:
        return await list_tasks(self.route)

    @handler
    async def prune(self, message: Prune) -> list[str]:
        from .retention import prune

        return await prune(self.books, self.route, message)

    @handler
    async def close(self, message: Close) -> None:
        self.books.closed = True
        roots = [tree.entries[id] for id, tree in self.trees.items() if id in tree.entries]
        for root in roots:
            root.end(None)
        with trio.move_on_after(_CLOSING):
            for root in roots:
                await root.ended.wait()
        await self.books.close()
        await self._roots.tracing.aclose()  # It may take longer than an actor has to stop.


class Roots:
    def __init__(
        self,
        trees: dict[str, TaskTree],
        books: JournalRegistry,
        dispatcher: Dispatcher,
        nursery: trio.Nursery,
    ) -> None:
        self._trees, self._books = trees, books
        self._dispatcher, self._nursery = dispatcher, nursery
        self.tracing = Tracing()

    async def start(
        self,
        book: OpenJournal,
        job: Job,
        input: bytes,
        limits: Limits,
        warnings: tuple[Problem, ...] = (),
        id: str = "",
    ) -> str:
        """Returns once the task is on disk, so that whoever knows its id can resume it."""
        agent = (await book.resolution(job.resolution)).agent
        book.journal.check()
        id = id or f"{book.journal.id}-{book.journal.last + 1}"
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
        root = LiveTask(TaskTree(book, id, limits, self.tracing.tracer), intent, None)
        root.write_intent()
        root.tree.set_limits(limits)
        for warning in warnings:
            root.mark("warning", warning.message)
        self._launch(root, State(intent, time.time()), again=False)
        await book.journal.sync()
        return id

    def _launch(self, root: LiveTask, state: State, *, again: bool) -> None:
        tree, book = root.tree, root.tree.book
        self._trees[tree.id] = book.trees[tree.id] = tree
        book.users += 1
        book.journal.on_failure = lambda error: self._suspend_all(book, error)
        book.enlist(projections.summary(state))
        self._dispatcher.start(root, again=again)
        self._nursery.start_soon(self._see_out, root, state)

    async def _see_out(self, root: LiveTask, state: State) -> None:
        tree, book = root.tree, root.tree.book
        await self._dispatcher.enforce_seconds(root)
        await root.ended.wait()
        if root.outcome:
            state.outcome, state.ended = root.outcome, time.time()
            book.enlist(projections.summary(state))
        else:
            book.outdate(tree.id)
        del self._trees[tree.id], book.trees[tree.id]
        if tree.texts:
            book.recently_ended.append(tree)
        tree.idle_possible.set()
        tree.changed()
        await self._books.give_back(book)

    def _suspend_all(self, book: OpenJournal, error: JournalError) -> None:
        for tree in book.trees.values():
            self._dispatcher.suspend(tree, failure("journal", str(error)))

    async def resume(
        self, book: OpenJournal, id: str, retry_lost: bool, limits: dict[str, Any]
    ) -> str:
        root, _ = await book.find(id)
        while True:
            states = None if root in book.trees else await book.states(root)
            book.journal.check()
            if (tree := book.trees.get(root)) is None:
                assert states is not None
                self._revive(book, states, root, retry_lost, limits)
                break
            if not _is_ending(tree):
                self._continue(tree.entries.get(id) or tree.entries[root], limits)
                break
            await tree.wait_for_change()
        await book.journal.sync()
        return root

    def _continue(self, top: LiveTask, limits: dict[str, Any]) -> None:
        tree = top.tree
        if limits:
            tree.set_limits(Limits(**(dict(tree.limits) | limits)))
        for entry in [*top.ancestry(), *top.family()]:
            if entry.stopped:
                entry.stopped = False
                entry.mark("resumed")

    def _revive(
        self,
        book: OpenJournal,
        states: dict[str, State],
        id: str,
        retry_lost: bool,
        limits: dict[str, Any],
    ) -> None:
        state = states[id]
        if state.outcome and state.outcome.status != "failed":
            return
        used = seconds_used(states, id)
        for reopened, name in list(reopenings(states, id, retry_lost)):
            book.mark(id, reopened.intent, mark := Transition(name=name))
            reopened.apply(mark)
        tree = TaskTree(
            book, id, Limits(**(dict(state.limits or ()) | limits)), self.tracing.tracer
        )
        tree.clock_zero -= used
        tree.usage = projections.usage_by_task(states)
        tree.descendants = sum(
            bool(s.node) and s.intent.by_model and s.intent.kind in FLOWS
            for s in states.values()
            if s is not state
        )
        root = LiveTask(tree, state.intent, None)
        root.restore(state)
        tree.set_limits(tree.limits)
        if state.cancelling:
            root.end(cancellation("it was cancelled"))
        self._launch(root, state, again=True)

    async def stop(self, book: OpenJournal, id: str) -> None:
        root, state = await book.find(id)
        if state.intent.kind not in FLOWS:
            raise WrongRequest(f"{id} is a {state.intent.kind}, which cannot pause: cancel it")
        if (entry := _live(book, root, id)) and not entry.stopped:
            entry.stopped = True
            entry.mark("stopped")
            entry.tree.idle_possible.set()
            self._dispatcher.pause(entry)
            await book.journal.sync()

    async def cancel(self, book: OpenJournal, id: str) -> None:
        root, state = await book.find(id)
        if state.intent.kind in STEPS:
            raise WrongRequest(f"{id} is a step of {state.intent.parent}: cancel that")
        book.journal.check()
        if entry := _live(book, root, id):
            entry.cancel("it was cancelled")
            await entry.ended.wait()
        elif state.outcome is None or (id == root and state.outcome.status == "failed"):
            _decide(book, root, state, cancellation("it was cancelled"))
        await book.journal.sync()

    async def answer(self, book: OpenJournal, id: str, value: Any) -> str:
        root, state = await book.find(id)
        job = (await book.find(root))[1].intent.job
        if not (_live(book, root, id) and state.intent.kind == "question"):
            state = _open_question(await book.states(root), id)
        book.journal.check()
        question = decode(Question, state.intent.input)
        outcome = Outcome(value=pack(answer := read_answer(question, value)))
        if (entry := _live(book, root, state.intent.id)) and entry.ending:
            raise WrongRequest(f"the question {entry.intent.id} is not open any more")
        if job and question.approves and answer == ALWAYS:
            book.exempt(job.scope, question.approves)
            for other in book.trees[root].entries.values() if root in book.trees else ():
                if approved_by(other.intent) == question.approves:
                    other.end(outcome)
        if entry is None:
            _decide(book, root, state, outcome)
        else:
            entry.end(outcome)
            await entry.ended.wait()
        await book.journal.sync()
        return "" if root in book.trees else root


def _live(book: OpenJournal, root: str, id: str) -> LiveTask | None:
    return book.trees[root].entries.get(id) if root in book.trees else None


def _is_ending(tree: TaskTree) -> bool:
    root = tree.entries.get(tree.id)
    return root is None or root.ending or tree.suspension is not None


def _decide(book: OpenJournal, root: str, state: State, outcome: Outcome) -> None:
    """End a task that nobody is working on. A replay finds the outcome when it gets there."""
    intent = state.intent
    book.journal.append("outcome", root, intent.parent, intent.id, encode(outcome))
    book.outdate(root)


def _open_question(states: dict[str, State], id: str) -> State:
    """The question `id`; or, for any other task, the only question that is open below it."""
    found, below = projections.statuses(states, ()), {id}
    below.update(other for other, state in states.items() if state.intent.parent in below)
    questions = [
        state
        for other, state in states.items()
        if other in below and state.intent.kind == "question" and found[other][0] == "waiting"
    ]
    if len(questions) > 1:
        ids = ", ".join(question.intent.id for question in questions)
        raise WrongRequest(f"{id} has {len(questions)} open questions. Name one: {ids}")
    if not questions:
        answered = states[id].intent.kind == "question" and found[id][0] == "done"
        raise WrongRequest(f"{id} {'has been answered' if answered else 'has no open question'}")
    return questions[0]
