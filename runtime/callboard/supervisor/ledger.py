"""The ledger: the one actor through which every call of every flow is admitted and recorded.

Each request carries a ticket, which names the supervisor's epoch and the flow's generation. A
ticket that is no longer current is refused, so a flow that was given up for dead has no further
effect. A handler checks its ticket again after every wait, and records without waiting.
"""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from callboard_actors.core import SystemActor, handler
from callboard_actors.tasks.messages import (
    Barrier,
    Begin,
    Cap,
    Children,
    Clearance,
    Dismiss,
    Fetch,
    Finish,
    GetResolution,
    History,
    Mail,
    NextPage,
    Note,
    Page,
    SendMail,
    Stale,
    Submit,
    Text,
    Ticket,
    Turns,
    Withdraw,
)
from callboard_actors.tasks.resolution import Resolution
from callboard_actors.tasks.task import FLOWS, Intent, Outcome, Record, cancellation, loss
from callboard_bus import CallboardError
from callboard_bus.codec import pack

from ..journal.records import JournalError, Mark, State, UnknownTask, history, journal_of
from . import budget
from .answers import approved_by
from .attempts import next_page
from .books import Books
from .delivery import Dispatcher
from .faults import reached
from .resolving import delegate
from .tree import Entry, Tree


class Ledger(SystemActor):
    kind = "task-service"
    concurrency = math.inf

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with trio.open_nursery() as self.nursery:
            self.trees: dict[str, Tree] = {}
            self.books = Books(self.nursery, self.system.door, self.ref.id)
            self.dispatcher = Dispatcher(self.system, self.ref, self.nursery)
            try:
                yield
            finally:  # Also after a crash, or the next ledger would find its journals taken.
                await self.books.close()

    def _holder(self, ticket: Ticket) -> Entry | None:
        task, epoch, generation, root = ticket
        tree = self.trees.get(root)
        entry = tree.entries.get(task) if tree and tree.book.journal.epoch == epoch else None
        return entry if entry and entry.generation == generation else None

    def _flow(self, ticket: Ticket) -> Entry:
        """The flow whose current attempt holds `ticket`."""
        if flow := self._holder(ticket):
            return flow
        raise Stale(f"this attempt at {ticket[0]} has been given up")

    def _active(self, ticket: Ticket) -> Entry | None:
        """The same, unless that attempt is being ended, and so no longer speaks for the flow."""
        flow = self._holder(ticket)
        if flow is None or flow.scope is None or flow.attempt is None:
            return None
        return None if flow.scope.cancel_called or flow.attempt.cancel_called else flow

    async def _may_start(self, ticket: Ticket) -> Entry:
        while (flow := self._active(ticket)) is None or flow.paused:
            await self._flow(ticket).tree.wait_for_change()
        await trio.lowlevel.checkpoint_if_cancelled()
        return flow

    async def _admit(self, message: Submit | Begin) -> Entry | Outcome:
        """A new entry for the call, or the one that it has already; or else how it has ended."""
        ticket, intent = message.ticket, message.intent
        flow = await self._may_start(ticket)
        tree = flow.tree
        if intent.kind == "model" and (spent := budget.spent(tree)):
            self.dispatcher.suspend(tree, spent)
            await self._may_start(ticket)
        if intent.id in flow.children:
            return flow.children[intent.id]
        while message.again:
            state = await tree.book.state(intent.id)
            if self._active(ticket) and not flow.paused:
                return (
                    _readmit(flow, state) if state else await self._admit_new(ticket, flow, intent)
                )
            await self._may_start(ticket)  # What was read may be out of date after this wait.
        return await self._admit_new(ticket, flow, intent)

    async def _admit_new(self, ticket: Ticket, flow: Entry, intent: Intent) -> Entry | Outcome:
        refusal = None
        if intent.job and intent.job.delegate:
            intent, refusal = await delegate(self.system, flow.tree.book, intent)
            flow = await self._may_start(ticket)
        if intent.id in flow.dismissed:
            refusal = cancellation("its caller cancelled it")
        refusal = refusal or budget.refusal(flow, intent)
        reached("before_intent", intent)
        entry = Entry(flow.tree, intent, flow)
        entry.write_intent()
        if refusal:
            return _closed(entry, refusal)
        flow.tree.descendants += intent.by_model and intent.kind in FLOWS
        return entry

    async def _exemptions(self, ticket: Ticket) -> set[str]:
        flow = self._flow(ticket)
        assert flow.intent.job
        return await flow.tree.book.exemptions(flow.intent.job.scope)

    @handler
    async def submit(self, message: Submit) -> Outcome:
        tool = approved_by(message.intent)
        exempt = await self._exemptions(message.ticket) if tool else ()
        entry = await self._admit(message)
        if isinstance(entry, Outcome):
            return entry
        if tool in exempt and entry.scope is None:  # An earlier "always" answers this approval.
            return _closed(entry, Outcome(value=pack(True)))
        if entry.scope is None:
            self.dispatcher.start(entry, message, again=message.again)
        await entry.ended.wait()
        return entry.outcome or await self._never(message.ticket)

    @handler
    async def begin(self, message: Begin) -> Clearance:
        entry = await self._admit(message)
        if isinstance(entry, Outcome):
            return Clearance(outcome=entry)
        if message.again:
            entry.mark("attempt")
        try:
            await entry.wait_for_clearance()
        except JournalError:
            if not entry.ended.is_set():
                entry.close(None)
            await self._never(message.ticket)
        if entry.ended.is_set():
            raise Stale(f"this attempt at {message.ticket[0]} has been given up")
        return _WATCHED if entry.tree.watched else _UNWATCHED

    async def _never(self, ticket: Ticket) -> Outcome:
        """The call has no outcome, and its flow is being ended. Keep it from going on."""
        while True:
            await self._flow(ticket).tree.wait_for_change()

    @handler
    async def finish(self, message: Finish) -> None:
        flow = self._holder(message.ticket)
        if flow and (step := flow.children.get(message.task)):
            if message.outcome.usage:
                budget.charge(step, message.outcome.usage)
            step.close(message.outcome)

    @handler
    async def note(self, message: Note) -> None:
        if (flow := self._holder(message.ticket)) and message.intent.id not in flow.children:
            entry = Entry(flow.tree, message.intent, flow)
            entry.write_intent(ago=message.seconds)
            if message.seconds and flow.node:
                entry.mark("attempt", flow.node.name, ago=message.seconds)
            entry.close(message.outcome)

    @handler
    async def withdraw(self, message: Withdraw) -> None:
        if (flow := self._active(message.ticket)) is None:
            return
        book, intent = flow.tree.book, message.intent
        child = flow.children.get(intent.id)
        if child is None:
            book.write_intent(flow.tree.id, intent)  # It may never have been admitted.
        book.mark(flow.tree.id, intent, Mark(name="dropped" if message.by_error else "withdrawn"))
        if child:
            child.end(verdict := cancellation("its caller stopped waiting for it"))
            if child.scope is None:
                child.close(verdict)

    @handler
    async def dismiss(self, message: Dismiss) -> None:
        flow = await self._may_start(message.ticket)
        flow.dismissed |= {message.task}
        if child := flow.children.get(message.task):
            child.cancel("its caller cancelled it")
            await child.ended.wait()

    @handler
    async def cap(self, message: Cap) -> None:
        if flow := self._holder(message.ticket):
            flow.cap = message

    @handler
    async def barrier(self, message: Barrier) -> None:
        pass

    @handler
    async def text(self, message: Text) -> None:
        if tree := self.trees.get(message.root):
            number = tree.texts[-1][0] + 1 if tree.texts else 1
            tree.texts.append((number, tree.book.journal.last, message.task, message.text))
            tree.changed()

    @handler
    async def page(self, message: NextPage) -> Page:
        return next_page(self._flow(message.ticket))

    @handler
    async def resolution(self, message: GetResolution) -> Resolution:
        return await self._flow(message.ticket).tree.book.resolution(message.checksum)

    @handler
    async def children(self, message: Children) -> list[Record]:
        return history((await self._flow(message.ticket).tree.book.children(message.task)).values())

    @handler
    async def fetch(self, message: Fetch) -> Record | None:
        tree = self._flow(message.ticket).tree
        with suppress(UnknownTask):
            root, state = await tree.book.find(message.task)
            if root == tree.id or await tree.book.in_one_conversation(root, tree.id):
                return state.record()
        return None

    @handler
    async def history(self, message: History) -> Turns:
        async with self.books.using(journal_of(message.conversation)) as book:
            return await book.turns(message.conversation, message.start, message.before)

    @handler
    async def send_mail(self, message: SendMail) -> str:
        receiver = self._flow(message.ticket).tree.entries.get(message.task)
        if receiver is None or not receiver.is_flow:
            return f"{message.task} is not a running agent of this tree"
        receiver.mail.append(message.text)
        receiver.mark("mail", message.text)
        if receiver.runner:
            with suppress(CallboardError):
                await receiver.runner.tell(Mail(mail=receiver.mail))
        return ""


_WATCHED, _UNWATCHED = Clearance(watched=True), Clearance()


def _readmit(flow: Entry, state: State) -> Entry | Outcome:
    """What becomes of a call that the journal knows, and that nobody is working on."""
    if state.outcome:
        return state.outcome
    entry = Entry(flow.tree, state.intent, flow)
    entry.restore(state)
    if state.cancelling:
        return _closed(entry, cancellation("it was cancelled"))
    if state.in_doubt and not state.intent.repeatable:
        return _closed(entry, loss(state.intent.target, "its process ended before it did"))
    return entry


def _closed(entry: Entry, outcome: Outcome) -> Outcome:
    entry.close(outcome)
    return outcome
