"""The actor that handles clients' requests: start, resume, pause, cancel and inspect tasks.

It runs no task itself. Each top-level task has its own `TaskSupervisor`.
"""

import math
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, get_type_hints

import trio

from callboard_actors.core import SystemActor, handler
from callboard_actors.models.names import replayed_task
from callboard_actors.protocol.events import QuestionEvent, TaskInfo
from callboard_actors.protocol.messages import GetRecording, Recording, Turns
from callboard_actors.protocol.specs import Problem, Resolution
from callboard_actors.protocol.tasks import Job, Limits, Record
from callboard_bus.codec import pack, unpack

from ..journal import projections
from ..journal.projections import Summary
from ..journal.records import Setup, UnknownTask, journal_of
from ..plugins.records import PluginError
from ..plugins.slash_commands import expand_command
from . import control, conversations
from .forwarding import Forwarder
from .listing import list_tasks
from .messages import (
    Answer,
    Batch,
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
    TaskReport,
    Transcript,
    Wait,
    Watch,
    WrongRequest,
)
from .open_journals import JournalRegistry, OpenJournal
from .resolve import resolve_setup
from .subscriptions import Subscriptions

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_CLOSE_TIMEOUT = 1.5
"""How long running tools get to stop when the runtime closes. Their nodes are then killed."""


def journal_handler(
    method: Callable[["TaskService", OpenJournal, Request], Awaitable[Reply]],
) -> Callable[["TaskService", Request], Awaitable[Reply]]:
    """Mark the handler of a `TaskRequest`. It runs in whichever process owns the task's journal."""

    async def forwarding(self: "TaskService", message: Any) -> Reply:
        return await self.forwarder.route(message, lambda store: method(self, store, message))

    forwarding.__annotations__ = {"message": get_type_hints(method)["message"]}
    return handler(forwarding)


class TaskService(SystemActor):
    """The one actor that clients talk to."""

    kind = "task-service"
    concurrency = math.inf

    def __init__(self, marketplaces: tuple[str, ...] = ()) -> None:
        self._marketplaces = marketplaces
        self._registry = self.system.attached(JournalRegistry)
        self._registry.mailbox = self.ref.id
        self._control = self.system.attached(control.TaskControl)
        self._subscriptions = Subscriptions(self.system.local_node.nursery)
        self.forwarder = Forwarder(self.system, self._registry)

    # Starting tasks

    @handler
    async def reserve_id(self, message: ReserveId) -> str:
        async with self._registry.using() as store:
            journal = journal_of(message.conversation) or store.journal.id
            return f"{journal}-t{secrets.token_hex(6)}"

    @handler
    async def start(self, message: StartTask) -> Opened:
        async with self._registry.using(journal_of(message.id)) as store:
            setup, problems = await self._resolve(store, message.setup)
            if setup is None:
                return Opened(problems=problems)
            job, limits = setup.job, setup.limits
            return await self._start(store, job, message.input, limits, problems, message.id)

    async def _resolve(
        self, store: OpenJournal, setup: Setup
    ) -> tuple[Setup | None, tuple[Problem, ...]]:
        return await resolve_setup(self.system, self._marketplaces, store, setup)

    async def _start(
        self,
        store: OpenJournal,
        job: Job,
        input: bytes,
        limits: Limits,
        warnings: tuple[Problem, ...] = (),
        id: str = "",
    ) -> Opened:
        """Start a task. If it is a plugin's slash command, its expansion is what is recorded."""
        commands = (await store.resolution(job.resolution)).commands
        try:
            if commands and isinstance(task := unpack(input), str):
                input = pack(expand_command(commands, task) or task)
        except PluginError as error:
            return Opened(problems=error.problems)
        if recorded := replayed_task(job.model):
            await self.task_recording(GetTaskRecording(id=recorded))  # It raises if there is none.
            job = job.model_copy(update={"replays": recorded})
        return Opened(id=await self._control.start(store, job, input, limits, warnings, id))

    # Controlling tasks

    @journal_handler
    async def resume(self, store: OpenJournal, message: Resume) -> str:
        return await self._control.resume(store, message.id, message.retry_lost, message.limits)

    @journal_handler
    async def pause(self, store: OpenJournal, message: Pause) -> None:
        await control.pause(store, message.id)

    @journal_handler
    async def cancel(self, store: OpenJournal, message: Cancel) -> None:
        await control.cancel(store, message.id)

    @journal_handler
    async def answer(self, store: OpenJournal, message: Answer) -> str:
        return await control.answer(store, message.id, message.value)

    # Conversations

    @handler
    async def open_conversation(self, message: OpenConversation) -> Opened:
        if id := message.setup.key and conversations.find(message.setup.key):
            return Opened(id=id)
        async with self._registry.using() as store:
            setup, problems = await self._resolve(store, message.setup)
            id = await conversations.create(store, setup) if setup else ""
        return Opened(id=id, problems=problems)

    @journal_handler
    async def send(self, store: OpenJournal, message: Send) -> Opened:
        setup = conversations.changed(await store.setup(message.id), message.job, message.limits)
        return await self._start(store, setup.job, message.input, setup.limits, id=message.task)

    @journal_handler
    async def configure(self, store: OpenJournal, message: Configure) -> None:
        setup = await store.setup(message.id)
        await store.save_setup(conversations.changed(setup, message.job, message.limits))

    @journal_handler
    async def change_plugins(self, store: OpenJournal, message: ChangePlugins) -> Opened:
        old = await store.setup(message.id)
        request = conversations.with_plugins(old.resolve, message.add, message.remove)
        setup, problems = await self._resolve(store, old.model_copy(update={"resolve": request}))
        if setup:
            await store.save_setup(setup)
        return Opened(id=message.id if setup else "", problems=problems)

    @journal_handler
    async def setup(self, store: OpenJournal, message: GetSetup) -> Setup:
        return await store.setup(message.id)

    @journal_handler
    async def transcript(self, store: OpenJournal, message: Transcript) -> Turns:
        return await store.turns(message.id, message.start)

    # Following and inspecting tasks

    @journal_handler
    async def wait(self, store: OpenJournal, message: Wait) -> TaskReport:
        watcher = await self._subscriptions.watcher(store, message.id, message.unattended)
        return await watcher.wait()

    @journal_handler
    async def watch(self, store: OpenJournal, message: Watch) -> Batch:
        watcher = await self._subscriptions.watcher(store, message.id, message.unattended)
        return await watcher.watch(message.cursor)

    @journal_handler
    async def questions(self, store: OpenJournal, message: Questions) -> list[QuestionEvent]:
        root, _ = await control.find(store, message.id)
        return (await (await self._subscriptions.watcher(store, root, False)).report()).questions

    @journal_handler
    async def show(self, store: OpenJournal, message: Show) -> TaskInfo:
        root, _ = await control.find(store, message.id)
        running = set(store.trees[root].tasks if root in store.trees else ())
        states = await store.tree(root, projections.keep_previews)
        running.update(store.trees[root].tasks if root in store.trees else ())
        return await trio.to_thread.run_sync(
            projections.tree, states, lambda task: task.intent.id in running, message.id
        )

    @journal_handler
    async def call(self, store: OpenJournal, message: GetCall) -> Record:
        return (await control.find(store, message.id))[1].as_record()

    @journal_handler
    async def resolution(self, store: OpenJournal, message: GetTaskResolution) -> Resolution:
        return await store.resolution(message.checksum)

    @journal_handler
    async def task_recording(self, store: OpenJournal, message: GetTaskRecording) -> Recording:
        root, task = await control.find(store, message.id)
        if (job := task.intent.job) is None:
            kind = task.intent.kind
            raise WrongRequest(f"{message.id} is a {kind}. Name an agent or a flow to replay.")
        resolution = await store.resolution(job.resolution)
        parts = await store.records(root, message.id)
        return Recording(intent=task.intent, resolution=resolution, parts=parts)

    @handler
    async def recording(self, message: GetRecording) -> Recording | None:
        with suppress(UnknownTask):
            return await self.task_recording(GetTaskRecording(id=message.task))
        return None

    # All journals

    @journal_handler
    async def summaries(self, store: OpenJournal, message: Summaries) -> list[Summary]:
        return await store.summaries()

    @journal_handler
    async def snapshots(self, store: OpenJournal, message: Snapshots) -> list[str]:
        return await store.snapshots()

    @handler
    async def list_tasks(self, message: ListTasks) -> list[Summary]:
        return await list_tasks(self.summaries)

    @handler
    async def prune(self, message: Prune) -> list[str]:
        from .retention import prune

        return await prune(self._registry, self.snapshots, message)

    @handler
    async def close(self, message: Close) -> None:
        self._registry.closed = True
        trees = [tree for store in self._registry.open.values() for tree in store.trees.values()]
        for tree in trees:
            tree.root.end(None)
        with trio.move_on_after(_CLOSE_TIMEOUT):
            for tree in trees:
                await tree.wait_removed()
        await self._registry.close()
        await self._control.tracing.aclose()
