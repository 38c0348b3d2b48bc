"""The actor that supervises one top-level task: it admits, records and dispatches all its calls.

Each request from a flow carries the fencing token of its attempt. A token that is no longer
current is refused, so an attempt that was given up has no further effect.

A call belongs to its tree, and not to the attempt that made it. It continues if that attempt's node
dies, and the next attempt attaches to it again.

The messages that every call needs are handled inline, with no trio task. They reply later, through
the `caller` of their `LiveTask`.
"""

import logging
import math
from collections.abc import AsyncIterator, Callable, Container
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

import trio

from callboard_actors.core import SystemActor, handler
from callboard_actors.core.actor import inline_handler
from callboard_actors.core.messages import STOP_GRACE
from callboard_actors.protocol.messages import (
    TASK_SERVICE,
    AbandonCall,
    Barrier,
    BeginStep,
    CancelChild,
    FencingToken,
    FinishStep,
    GetChildren,
    GetRecord,
    GetRecording,
    GetResolution,
    GetTurns,
    Mail,
    NextPage,
    Recording,
    RecordPage,
    RecordResult,
    SendMail,
    SetLimits,
    StaleAttempt,
    StepPermit,
    StreamedText,
    SubmitCall,
    Turns,
)
from callboard_actors.protocol.specs import Resolution
from callboard_actors.protocol.tasks import (
    FLOWS,
    STEPS,
    Intent,
    Outcome,
    Record,
    cancellation,
    loss,
)
from callboard_bus import CallboardError, Delivery
from callboard_bus.codec import encode, pack

from ..journal.records import Transition, UnknownTask, journal_of
from ..journal.state import Phase, TaskState
from . import limits
from .answers import approved_by
from .failpoints import reached
from .open_journals import JournalRegistry
from .resolve import resolve_delegate
from .run_flow import FlowRun
from .run_tool import ToolRun, first_node
from .task_tree import LiveTask

log = logging.getLogger("callboard.supervisor")

_PERMITS = {
    watched: encode(StepPermit.model_construct(watched=watched)) for watched in (False, True)
}


class _Prepared(NamedTuple):
    """What had to be looked up before a call could be admitted."""

    refusal: Outcome | None = None
    exempt: Container[str] = ()


_NOTHING_TO_PREPARE = _Prepared()


class TaskSupervisor(SystemActor):
    """Runs one tree of tasks until its root ends. The runners of its flows are its children."""

    kind = "task-supervisor"
    concurrency = math.inf

    def __init__(self, root: str) -> None:
        self._registry = self.system.attached(JournalRegistry)
        self._tree = self._registry.open[journal_of(root)].trees[root]

    # The life of the tree

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        try:
            async with trio.open_nursery() as self._tree.nursery:
                self._tree.nursery.start_soon(self._supervise)
                yield
        finally:
            if self._tree.root.closed:
                await self._registry.remove_tree(self._tree)
            else:
                self.system.local_node.nursery.start_soon(self._remove_once_tools_have_stopped)

    async def _remove_once_tools_have_stopped(self) -> None:
        """A tool that is slow to stop outlives this actor. No resume may run beside it."""
        tree = self._tree
        try:
            while any(task.intent.kind == "tool" for task in tree.tasks.values()):
                await tree.changes.wait()
        finally:
            await self._registry.remove_tree(tree)

    async def on_stop(self) -> None:
        """If this actor is stopped before its task has ended, leave the task resumable."""
        self._tree.root.end(None)
        with trio.move_on_after(STOP_GRACE / 2):  # `lifespan` still waits for the runners to stop.
            await self._tree.root.wait_closed()

    async def _supervise(self) -> None:
        tree, root = self._tree, self._tree.root
        FlowRun(self.system, self.ref, root).start(again=tree.resumed)
        with tree.time_limit:
            await tree.closing.wait()
            while any(_is_working(task) for task in tree.tasks.values()):
                await tree.changes.wait()
        if not root.closed:
            root.end(tree.suspension or limits.exceeded("seconds", tree.limits.seconds or 0))
            await root.wait_closed()
        await self._registry.remove_tree(tree)
        self.exit()

    def _attempt(self, token: FencingToken) -> FlowRun:
        if run := self._tree.attempts.get(token):
            return run
        raise _stale(token)

    # Admitting calls

    @inline_handler
    def call(self, message: SubmitCall | BeginStep, caller: Delivery) -> None:
        self._tree.guard(self._admit, message, caller)

    def _admit(
        self, message: SubmitCall | BeginStep, caller: Delivery, prepared: _Prepared | None = None
    ) -> None:
        tree, intent = self._tree, message.intent
        if (run := tree.attempts.get(message.token)) is None:
            caller.refuse(_stale(message.token))
            return
        if not caller.is_open:
            return  # The flow stopped waiting while the call was held.
        if intent.kind == "model" and (spent := limits.spent(tree)):
            tree.suspend(spent)
        if not run.may_start_calls:
            run.hold(partial(self._admit, message, caller, prepared))
            return
        if running := run.task.children.get(intent.id):
            running.caller = caller
            return
        earlier = run.unfinished.get(intent.id) if message.again else None
        if earlier and earlier.outcome:
            _reply(caller, intent, earlier.outcome)
            return
        if prepared is None:
            if intent.kind == "question" or (intent.job and intent.job.delegate and not earlier):
                tree.start_soon(self._prepare, run, message, caller)
                return
            prepared = _NOTHING_TO_PREPARE
        if earlier:
            task, refusal = LiveTask.restore(tree, earlier, run.task), _why_not_again(earlier)
            del run.unfinished[intent.id]
        else:
            task, refusal = self._admit_new(run, message, prepared.refusal)
        task.caller = caller
        if refusal:
            log.info("Call %s does not run: %s.", intent.id, refusal.reason)
            task.close(refusal)
        else:
            task.guard(self._dispatch, task, message, prepared, earlier is not None)

    async def _prepare(self, run: FlowRun, message: SubmitCall, caller: Delivery) -> None:
        """Look up what the admission of a question or a subagent needs, and then admit it."""
        store, job = self._tree.store, run.task.intent.job
        assert job
        if message.intent.kind == "question":
            prepared = _Prepared(exempt=await store.exemptions(job.scope))
        else:
            message.intent, refusal = await resolve_delegate(self.system, store, message.intent)
            prepared = _Prepared(refusal)
        self._admit(message, caller, prepared)

    def _admit_new(
        self, run: FlowRun, message: SubmitCall | BeginStep, refusal: Outcome | None
    ) -> tuple[LiveTask, Outcome | None]:
        """Record a call. Return it with the outcome that it gets instead of running, if any."""
        tree, flow, intent = self._tree, run.task, message.intent
        try:
            if intent.id in run.cancelled_children:
                refusal = cancellation("its caller cancelled it")
            refusal = refusal or limits.refusal(flow, intent)
            node = flow.node if isinstance(message, BeginStep) else first_node(self.system, message)
            reached("before_intent", intent)
        except Exception as error:
            task = LiveTask.admit(tree, intent, flow)
            return task, task.failure_for(error)
        task = LiveTask.admit(tree, intent, flow, None if refusal else node)
        if intent.by_model and intent.kind in FLOWS and not refusal:
            tree.descendants += 1
        return task, refusal

    def _dispatch(
        self, task: LiveTask, message: SubmitCall | BeginStep, prepared: _Prepared, again: bool
    ) -> None:
        if isinstance(message, BeginStep):
            if again and task.parent:
                task.record("attempt", task.parent.node)
            task.when_durable(partial(self._permit, task))
        elif task.intent.kind == "tool":
            ToolRun(self.system, task, message).start(announced=not again and bool(task.attempts))
        elif task.is_flow:
            FlowRun(self.system, self.ref, task).start(again=again)
        elif approved_by(task.intent) in prepared.exempt:  # An earlier "always" answers it.
            task.close(Outcome(value=pack(True)))
        else:  # A question has no work. Its answer ends it, as its final outcome.
            task.delivered, task.stop_work = True, lambda: task.close(task.final_outcome)

    def _permit(self, step: LiveTask) -> None:
        caller, step.caller = step.caller, None
        assert caller
        caller.reply_encoded(_PERMITS[self._tree.watched])

    # Recording what a flow has done. These are accepted until its attempt is fenced.

    @inline_handler
    def report(
        self, message: FinishStep | RecordResult | AbandonCall | SetLimits, caller: Delivery
    ) -> None:
        if run := self._tree.attempts.get(message.token):
            try:
                self._REPORTS[type(message)](self, run, message)
            except Exception as error:
                self._tree.fail(error)
                run.revoke_attempt()

    def _finish_step(self, run: FlowRun, message: FinishStep) -> None:
        if step := run.task.children.get(message.task):
            if message.outcome.usage:
                limits.charge(step, message.outcome.usage)
            step.close(message.outcome)

    def _record_result(self, run: FlowRun, message: RecordResult) -> None:
        flow, seconds = run.task, message.seconds
        if message.intent.id not in flow.children:
            node = flow.node if seconds else None
            LiveTask.admit(self._tree, message.intent, flow, node, seconds).close(message.outcome)

    def _abandon(self, run: FlowRun, message: AbandonCall) -> None:
        tree, intent = self._tree, message.intent
        transition = Transition(name="dropped" if message.by_error else "withdrawn")
        log.info("Call %s is cancelled, because its caller stopped waiting.", intent.id)
        if (child := run.task.children.get(intent.id)) is None:
            # It has ended, or was never admitted. A fold ignores a second intent.
            tree.append("intent", intent, encode(intent))
            tree.append("mark", intent, encode(transition))
            return
        child.record(transition.name)
        child.end(outcome := cancellation("its caller stopped waiting for it"))
        if intent.kind in STEPS:
            child.close(outcome)

    def _set_limits(self, run: FlowRun, message: SetLimits) -> None:
        run.limits = message

    _REPORTS: dict[type, Callable[..., None]] = {
        FinishStep: _finish_step,
        RecordResult: _record_result,
        AbandonCall: _abandon,
        SetLimits: _set_limits,
    }

    @inline_handler
    def barrier(self, message: Barrier, caller: Delivery) -> None:
        caller.reply(None)

    @inline_handler
    def text(self, message: StreamedText, caller: Delivery) -> None:
        self._tree.add_text(message.task, message.text)

    # Acting on other tasks

    @handler
    async def cancel_child(self, message: CancelChild) -> None:
        while not (run := self._attempt(message.token)).may_start_calls:
            await self._tree.changes.wait()
        run.cancelled_children |= {message.task}
        if child := run.task.children.get(message.task):
            child.cancel("its caller cancelled it")
            await child.wait_closed()

    @handler
    async def send_mail(self, message: SendMail) -> str:
        self._attempt(message.token)
        receiver = self._tree.tasks.get(message.task)
        if receiver is None or receiver.run is None:
            return f"{message.task} is not a running agent of this tree"
        receiver.record("mail", message.text)
        if runner := receiver.run.runner:
            with suppress(CallboardError):
                await runner.tell(Mail(mail=list(receiver.mail)))
        return ""

    # Reading

    @handler
    async def next_page(self, message: NextPage) -> RecordPage:
        return await self._attempt(message.token).next_page()

    @handler
    async def resolution(self, message: GetResolution) -> Resolution:
        self._attempt(message.token)
        return await self._tree.store.resolution(message.checksum)

    @handler
    async def children(self, message: GetChildren) -> list[Record]:
        self._attempt(message.token)
        store = self._tree.store
        if records := await store.records(self._tree.id, message.task):
            return records
        for root in await self._readable_trees():
            if records := await store.records(root, message.task):
                break
        return records

    @handler
    async def record(self, message: GetRecord) -> Record | None:
        self._attempt(message.token)
        if journal_of(message.task) == self._tree.journal.id:  # Any other text needs no search.
            with suppress(UnknownTask):
                _, state = await self._tree.store.find(message.task, await self._readable_trees())
                return state.as_record()
        return None

    async def _readable_trees(self) -> list[str]:
        """Return this tree and the other messages of its conversation, newest first."""
        job = self._tree.root.intent.job
        assert job
        turns = await self._tree.store.turn_ids(job.conversation) if job.conversation else []
        return [self._tree.id, *reversed(turns)]

    @handler
    async def turns(self, message: GetTurns) -> Turns:
        return await self._tree.store.turns(message.conversation, message.start, message.before)

    @handler
    async def recording(self, message: GetRecording) -> Recording | None:
        """The recording may be in another journal, which the service can reach."""
        return await (await self.system.lookup(TASK_SERVICE)).ask(message)


def _stale(token: FencingToken) -> StaleAttempt:
    task = token.partition(" ")[0]
    return StaleAttempt(f"Request rejected: a newer attempt has replaced this one of task {task}.")


def _reply(caller: Delivery, intent: Intent, outcome: Outcome) -> None:
    caller.reply(StepPermit(outcome=outcome) if intent.kind in STEPS else outcome)


def _why_not_again(call: TaskState) -> Outcome | None:
    """Return the outcome of an unfinished call that must not run again, or None if it may."""
    if call.phase is Phase.CANCELLING:
        return cancellation("it was cancelled")
    if call.in_doubt and not call.intent.repeatable:
        return loss(call.intent.target, "its process ended before it did")
    return None


def _is_working(task: LiveTask) -> bool:
    """Return whether ending the tree now would interrupt work of this task."""
    return not (task.is_flow or task.phase is Phase.UNPLACED or task.intent.kind == "question")
