"""The ledger: the one actor through which every call of every flow is admitted and recorded.

Each request carries a ticket, which names the supervisor's epoch and the flow's generation. A
ticket that is no longer current is refused, so a flow that was given up for dead has no further
effect. A handler checks its ticket again after every wait, and records without waiting.

Carrying tasks out: starting each, pausing it, and seeing it to its end.

A task belongs to the trio task that `Dispatcher.start` makes for it, whoever asked for it. So it
outlives the death of its parent's node, and ends only when its own work, and that of all below it,
has really stopped.
"""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

import trio

from callboard_actors.core import Ref, System, SystemActor, handler
from callboard_actors.protocol.messages import (
    AbandonCall,
    Barrier,
    BeginStep,
    CancelChild,
    FencingToken,
    FinishStep,
    GetChildren,
    GetRecord,
    GetResolution,
    GetTurns,
    Mail,
    NextPage,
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
    Intent,
    Outcome,
    Record,
    cancellation,
    failure,
    loss,
)
from callboard_bus import CallboardError
from callboard_bus.codec import pack
from callboard_bus.requests import waiting

from ..journal.records import JournalError, State, Transition, UnknownTask, history, journal_of
from . import limits
from .answers import approved_by
from .failpoints import reached
from .open_journals import JournalRegistry
from .resolve import delegate
from .run_flow import FlowDispatcher, next_page
from .run_tool import ToolDispatcher
from .task_tree import LiveTask, TaskTree


class TaskSupervisor(SystemActor):
    kind = "task-service"
    concurrency = math.inf

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with trio.open_nursery() as self.nursery:
            self.trees: dict[str, TaskTree] = {}
            self.books = JournalRegistry(self.nursery, self.system.control_address, self.ref.id)
            self.dispatcher = Dispatcher(self.system, self.ref, self.nursery)
            try:
                yield
            finally:  # Also after a crash, or the next ledger would find its journals taken.
                await self.books.close()

    def _holder(self, token: FencingToken) -> LiveTask | None:
        task, epoch, generation, root = token
        tree = self.trees.get(root)
        entry = tree.entries.get(task) if tree and tree.book.journal.epoch == epoch else None
        return entry if entry and entry.generation == generation else None

    def _flow(self, token: FencingToken) -> LiveTask:
        """The flow whose current attempt holds `token`."""
        if flow := self._holder(token):
            return flow
        raise StaleAttempt(f"this attempt at {token[0]} has been given up")

    def _active(self, token: FencingToken) -> LiveTask | None:
        """The same, unless that attempt is being ended, and so no longer speaks for the flow."""
        flow = self._holder(token)
        if flow is None or flow.scope is None or flow.attempt is None:
            return None
        return None if flow.scope.cancel_called or flow.attempt.cancel_called else flow

    async def _may_start(self, token: FencingToken) -> LiveTask:
        while (flow := self._active(token)) is None or flow.paused:
            await self._flow(token).tree.wait_for_change()
        await trio.lowlevel.checkpoint_if_cancelled()
        return flow

    async def _admit(self, message: SubmitCall | BeginStep) -> LiveTask | Outcome:
        """A new entry for the call, or the one that it has already; or else how it has ended."""
        token, intent = message.token, message.intent
        flow = await self._may_start(token)
        tree = flow.tree
        if intent.kind == "model" and (spent := limits.spent(tree)):
            self.dispatcher.suspend(tree, spent)
            await self._may_start(token)
        if intent.id in flow.children:
            return flow.children[intent.id]
        while message.again:
            state = await tree.book.state(intent.id)
            if self._active(token) and not flow.paused:
                return (
                    _readmit(flow, state) if state else await self._admit_new(token, flow, intent)
                )
            await self._may_start(token)  # What was read may be out of date after this wait.
        return await self._admit_new(token, flow, intent)

    async def _admit_new(
        self, token: FencingToken, flow: LiveTask, intent: Intent
    ) -> LiveTask | Outcome:
        refusal = None
        if intent.job and intent.job.delegate:
            intent, refusal = await delegate(self.system, flow.tree.book, intent)
            flow = await self._may_start(token)
        if intent.id in flow.dismissed:
            refusal = cancellation("its caller cancelled it")
        refusal = refusal or limits.refusal(flow, intent)
        reached("before_intent", intent)
        entry = LiveTask(flow.tree, intent, flow)
        entry.write_intent()
        if refusal:
            return _closed(entry, refusal)
        flow.tree.descendants += intent.by_model and intent.kind in FLOWS
        return entry

    async def _exemptions(self, token: FencingToken) -> set[str]:
        flow = self._flow(token)
        assert flow.intent.job
        return await flow.tree.book.exemptions(flow.intent.job.scope)

    @handler
    async def submit(self, message: SubmitCall) -> Outcome:
        tool = approved_by(message.intent)
        exempt = await self._exemptions(message.token) if tool else ()
        entry = await self._admit(message)
        if isinstance(entry, Outcome):
            return entry
        if tool in exempt and entry.scope is None:  # An earlier "always" answers this approval.
            return _closed(entry, Outcome(value=pack(True)))
        if entry.scope is None:
            self.dispatcher.start(entry, message, again=message.again)
        await entry.ended.wait()
        return entry.outcome or await self._never(message.token)

    @handler
    async def begin(self, message: BeginStep) -> StepPermit:
        entry = await self._admit(message)
        if isinstance(entry, Outcome):
            return StepPermit(outcome=entry)
        if message.again:
            entry.mark("attempt")
        try:
            await entry.wait_until_durable()
        except JournalError:
            if not entry.ended.is_set():
                entry.close(None)
            await self._never(message.token)
        if entry.ended.is_set():
            raise StaleAttempt(f"this attempt at {message.token[0]} has been given up")
        return _WATCHED if entry.tree.watched else _UNWATCHED

    async def _never(self, token: FencingToken) -> Outcome:
        """The call has no outcome, and its flow is being ended. Keep it from going on."""
        while True:
            await self._flow(token).tree.wait_for_change()

    @handler
    async def finish(self, message: FinishStep) -> None:
        flow = self._holder(message.token)
        if flow and (step := flow.children.get(message.task)):
            if message.outcome.usage:
                limits.charge(step, message.outcome.usage)
            step.close(message.outcome)

    @handler
    async def note(self, message: RecordResult) -> None:
        if (flow := self._holder(message.token)) and message.intent.id not in flow.children:
            entry = LiveTask(flow.tree, message.intent, flow)
            entry.write_intent(ago=message.seconds)
            if message.seconds and flow.node:
                entry.mark("attempt", flow.node.name, ago=message.seconds)
            entry.close(message.outcome)

    @handler
    async def withdraw(self, message: AbandonCall) -> None:
        if (flow := self._active(message.token)) is None:
            return
        book, intent = flow.tree.book, message.intent
        child = flow.children.get(intent.id)
        if child is None:
            book.write_intent(flow.tree.id, intent)  # It may never have been admitted.
        book.mark(
            flow.tree.id, intent, Transition(name="dropped" if message.by_error else "withdrawn")
        )
        if child:
            child.end(verdict := cancellation("its caller stopped waiting for it"))
            if child.scope is None:
                child.close(verdict)

    @handler
    async def dismiss(self, message: CancelChild) -> None:
        flow = await self._may_start(message.token)
        flow.dismissed |= {message.task}
        if child := flow.children.get(message.task):
            child.cancel("its caller cancelled it")
            await child.ended.wait()

    @handler
    async def cap(self, message: SetLimits) -> None:
        if flow := self._holder(message.token):
            flow.cap = message

    @handler
    async def barrier(self, message: Barrier) -> None:
        pass

    @handler
    async def text(self, message: StreamedText) -> None:
        if tree := self.trees.get(message.root):
            number = tree.texts[-1][0] + 1 if tree.texts else 1
            tree.texts.append((number, tree.book.journal.last, message.task, message.text))
            tree.changed()

    @handler
    async def page(self, message: NextPage) -> RecordPage:
        return next_page(self._flow(message.token))

    @handler
    async def resolution(self, message: GetResolution) -> Resolution:
        return await self._flow(message.token).tree.book.resolution(message.checksum)

    @handler
    async def children(self, message: GetChildren) -> list[Record]:
        return history((await self._flow(message.token).tree.book.children(message.task)).values())

    @handler
    async def fetch(self, message: GetRecord) -> Record | None:
        tree = self._flow(message.token).tree
        with suppress(UnknownTask):
            root, state = await tree.book.find(message.task)
            if root == tree.id or await tree.book.in_one_conversation(root, tree.id):
                return state.record()
        return None

    @handler
    async def history(self, message: GetTurns) -> Turns:
        async with self.books.using(journal_of(message.conversation)) as book:
            return await book.turns(message.conversation, message.start, message.before)

    @handler
    async def send_mail(self, message: SendMail) -> str:
        receiver = self._flow(message.token).tree.entries.get(message.task)
        if receiver is None or not receiver.is_flow:
            return f"{message.task} is not a running agent of this tree"
        receiver.mail.append(message.text)
        receiver.mark("mail", message.text)
        if receiver.runner:
            with suppress(CallboardError):
                await receiver.runner.tell(Mail(mail=receiver.mail))
        return ""


_WATCHED, _UNWATCHED = StepPermit(watched=True), StepPermit()


def _readmit(flow: LiveTask, state: State) -> LiveTask | Outcome:
    """What becomes of a call that the journal knows, and that nobody is working on."""
    if state.outcome:
        return state.outcome
    entry = LiveTask(flow.tree, state.intent, flow)
    entry.restore(state)
    if state.cancelling:
        return _closed(entry, cancellation("it was cancelled"))
    if state.in_doubt and not state.intent.repeatable:
        return _closed(entry, loss(state.intent.target, "its process ended before it did"))
    return entry


def _closed(entry: LiveTask, outcome: Outcome) -> Outcome:
    entry.close(outcome)
    return outcome


class Dispatcher:
    def __init__(self, system: System, task_supervisor: Ref[object], nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._tools = ToolDispatcher(system)
        self._flows = FlowDispatcher(system, task_supervisor, nursery, self.suspend)
        self._conversations = WeakValueDictionary[str, trio.StrictFIFOLock]()

    def start(
        self, entry: LiveTask, submit: SubmitCall | None = None, *, again: bool = False
    ) -> None:
        entry.scope = trio.CancelScope()
        if entry.ending:
            entry.scope.cancel()
        self._nursery.start_soon(self._drive, entry, entry.scope, submit, again)

    async def _drive(
        self, entry: LiveTask, scope: trio.CancelScope, submit: SubmitCall | None, again: bool
    ) -> None:
        waiting.set(None)
        intent, outcome = entry.intent, None
        if intent.timeout:
            scope.relative_deadline = intent.timeout
        with scope, suppress(JournalError):
            if entry.is_flow:
                outcome = await self._converse(entry, again)
            elif submit and intent.kind == "tool":
                outcome = await self._tools.run(entry, submit)
            else:
                entry.delivered = True
                await trio.sleep_forever()  # A question ends with its answer as the verdict.
        if outcome is None or (entry.is_flow and entry.ending):
            outcome = entry.verdict
            if scope.cancel_called and not entry.ending:
                error = f"{intent.target} did not finish within {intent.timeout:g} s"
                outcome = failure("timeout", error, uncertain=not intent.repeatable)
        if entry.is_flow:
            outcome = await self._wind_up(entry, outcome)
        entry.close(outcome)

    async def _converse(self, entry: LiveTask, again: bool) -> Outcome:
        """Run a flow; if it is a message to a conversation, after those that came before it."""
        assert entry.intent.job
        if not (conversation := entry.intent.job.conversation):
            return await self._flows.run(entry, again)
        above = (other.intent.job for other in entry.ancestry() if other is not entry)
        if any(job and job.conversation == conversation for job in above):
            return failure("error", "a conversation cannot be called from inside itself")
        async with self._conversations.setdefault(conversation, trio.StrictFIFOLock()):
            journal, id = entry.tree.book.journal, entry.intent.id
            if not (again and await journal.read("task = ? AND kind = 'turn'", id)):
                journal.append("turn", "", conversation, id, b"")
            return await self._flows.run(entry, again)

    async def _wind_up(self, entry: LiveTask, outcome: Outcome | None) -> Outcome | None:
        """End what the flow left running. If the flow can be resumed, so can that."""
        resumable = outcome is None or (outcome.status == "failed" and outcome.reason != "timeout")
        for child in list(entry.children.values()):
            child.end(None if resumable else cancellation("its parent ended"))
        for child in list(entry.children.values()):
            await child.ended.wait()
        usage = entry.tree.usage.get(entry.intent.id)
        return outcome and outcome.model_copy(update={"usage": usage})

    def pause(self, entry: LiveTask) -> None:
        """End the attempts of the flows in a task that is now `paused`. Tools run on."""

        async def halt(flow: LiveTask) -> None:
            attempt = flow.attempt
            await flow.wait_for_steps()
            if attempt and flow.paused:
                attempt.cancel()

        for flow in entry.family():
            if flow.attempt and flow.paused:
                self._nursery.start_soon(halt, flow)

    def suspend(self, tree: TaskTree, outcome: Outcome) -> None:
        """End a whole tree resumably, once the calls that are running have been recorded."""

        async def wind_down() -> None:
            while any(_is_working(entry) for entry in tree.entries.values()):
                await tree.wait_for_change()
            if root := tree.entries.get(tree.id):
                root.end(outcome)

        if tree.suspension is None:
            tree.suspension = outcome
            self._nursery.start_soon(wind_down)

    async def enforce_seconds(self, root: LiveTask) -> None:
        with root.tree.alarm:
            await root.ended.wait()
            return
        root.end(limits.exceeded("seconds", root.tree.limits.seconds or 0))


def _is_working(entry: LiveTask) -> bool:
    return not (entry.is_flow or entry.unplaced) and entry.intent.kind != "question"
