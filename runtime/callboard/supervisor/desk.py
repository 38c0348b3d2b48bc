"""The ledger's public side: what Python programs and other shells ask about tasks.

It shares its actor with the ledger, so both act on the same trees with no message in between.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import trio

from callboard_actors.core import handler
from callboard_actors.models.names import replayed_task
from callboard_actors.tasks.messages import GetRecording, Recording
from callboard_actors.tasks.resolution import Problem
from callboard_actors.tasks.task import Job, Limits
from callboard_bus.codec import pack, unpack

from ..journal import views
from ..journal.records import UnknownTask, journal_of
from ..plugins.records import PluginError
from ..plugins.slash_commands import expand_command
from . import conversations
from .books import Book
from .ledger import Ledger
from .listing import list_tasks
from .requests import (
    Answer,
    Cancel,
    ChangePlugins,
    Close,
    Configure,
    ListTasks,
    OpenConversation,
    Opened,
    Prune,
    Questions,
    Recall,
    RecordingOf,
    Request,
    ReserveId,
    ResolutionOf,
    Resume,
    Send,
    SetupOf,
    Show,
    Snapshots,
    StartTask,
    Stop,
    Summaries,
    Transcript,
    Wait,
    Watch,
)
from .resolving import resolve_setup
from .roots import Roots
from .routing import Router
from .watching import Watcher

_CLOSING = 1.5
"""How long running tools get to stop when the runtime closes. Their nodes are then killed."""


class Desk(Ledger):
    def __init__(self, marketplaces: tuple[str, ...] = ()) -> None:
        self._marketplaces = marketplaces

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with super().lifespan():
            self._roots = Roots(self.trees, self.books, self.dispatcher, self.nursery)
            self._router = Router(self.system, self.books, self.nursery, self._serve)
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
            found = await self.route(RecordingOf(id=message.task))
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
        book: Book,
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
            await self.route(RecordingOf(id=recorded))  # It raises if there is none.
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
    async def route(self, message: Request) -> Any:
        return await self._router.route(message)

    async def _serve(self, book: Book, message: Request) -> Any:
        id, roots = message.id, self._roots
        match message:
            case Stop():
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
            case RecordingOf():
                return await book.recording(id)
            case Transcript():
                return await book.turns(id, message.start)
            case Recall():
                return (await book.find(id))[1].record()
            case SetupOf():
                return await conversations.setup_of(book, id)
            case ResolutionOf():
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

    async def _look(self, book: Book, message: Wait | Watch | Questions | Show) -> Any:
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
                return await trio.to_thread.run_sync(views.tree, states, live, id)

    async def _send(self, book: Book, message: Send) -> Opened:
        setup = await conversations.setup_of(book, message.id)
        setup = conversations.changed(setup, message.job, message.limits)
        return await self._begin(book, setup.job, message.input, setup.limits, id=message.task)

    async def _change_plugins(self, book: Book, message: ChangePlugins) -> Opened:
        old = await conversations.setup_of(book, message.id)
        request = conversations.with_plugins(old.resolve, message.add, message.remove)
        wanted = old.model_copy(update={"resolve": request})
        setup, problems = await resolve_setup(self.system, self._marketplaces, book, wanted)
        if setup:
            await conversations.save(book, setup)
        return Opened(id=message.id if setup else "", problems=problems)

    @handler
    async def list_tasks(self, message: ListTasks) -> list[views.Summary]:
        return await list_tasks(self.route)

    @handler
    async def prune(self, message: Prune) -> list[str]:
        from .pruning import prune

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
