"""An actor's mailbox and incarnations on this node, and the tasks that run its handlers.

A `Cell` outlives an incarnation: while the cell is not `open`, messages wait in it for the next
one. A cell never restarts its actor. It reports an exit to the supervisor, which sends `StopCell`
and then, if the actor restarts, `StartCell`.

An idle actor has no trio task. It borrows one from the `TaskPool` when a message arrives. Starting
a task and entering a cancel scope would cost more than the rest of an ask, so the pool keeps tasks
between messages, and each task keeps its scope until that scope is cancelled.
"""

from __future__ import annotations

import logging
import signal
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any

import trio
from outcome import Value
from trio.lowlevel import Abort, Task, current_task, reschedule, wait_task_rescheduled

from callboard_bus import (
    BadMessage,
    CodecError,
    Delivery,
    LinkLost,
    MailboxFull,
    RemoteError,
    Undelivered,
)
from callboard_bus.codec import decode
from callboard_bus.errors import unwrap_group
from callboard_bus.requests import waiting

from .actor import BaseActor, Handlers, build, handlers_of
from .messages import STOP_GRACE, Exited
from .ref import current_chain

if TYPE_CHECKING:
    from .local_node import LocalNode

log = logging.getLogger("callboard")

_MAX_IDLE_TASKS = 1024
_TIME_SLICE = 0.002
"""The seconds for which one task may handle queued messages before it yields to others."""


class Activity:
    """A cancellable task of an actor that is not a handler, such as its `lifespan`."""

    def __init__(self, chain: tuple[str, ...] = ()) -> None:
        self.chain = chain
        self.scope = trio.CancelScope()
        self.ended = trio.Event()

    async def end(self) -> None:
        self.scope.cancel()
        await self.ended.wait()


class Cell:
    """The mailbox of one actor, and the state of its current incarnation."""

    __slots__ = (
        "activities",
        "actor",
        "borrowed",
        "close_reason",
        "handlers",
        "id",
        "incarnation",
        "limit",
        "node",
        "open",
        "queue",
        "running",
        "stopping",
    )

    def __init__(self, node: LocalNode, id: str) -> None:
        self.node, self.id = node, id
        self.actor: BaseActor | None = None
        self.handlers: Handlers
        self.limit: float = 1
        self.incarnation = 0
        self.open = False
        self.close_reason = ""
        self.borrowed = 0
        """How many tasks of the pool are handling messages from this mailbox."""
        self.stopping: trio.Event | None = None
        # These three are None or empty while the actor is idle, which keeps it small.
        self.queue: deque[Delivery] | None = None
        self.running: dict[Delivery, trio.CancelScope] | None = None
        self.activities: tuple[Activity, ...] = ()

    def put(self, delivery: Delivery) -> None:
        if (
            self.open
            and not self.queue
            and (found := self.handlers.get(delivery.type))
            and found[2]
        ):
            if delivery.take():
                self._handle_inline(delivery)
            return
        if self.queue is None:
            self.queue = deque()
        self.queue.append(delivery)
        if self.open and self.borrowed < self.limit:
            self.borrowed += 1
            self.node.task_pool.lend(self)

    def next(self) -> Delivery | None:
        """Return the next message for a borrowed task, or None to return the task to the pool."""
        while self.open and self.queue:
            delivery = self.queue.popleft()
            if delivery.take():
                return delivery
        self.return_task()
        return None

    def return_task(self) -> None:
        """Note that a borrowed task no longer handles this mailbox."""
        self.borrowed -= 1
        if not self.borrowed:
            self.running = None
            self.queue = self.queue or None
            self.node.actor_idle.notify()

    async def handle(self, delivery: Delivery, scope: trio.CancelScope) -> None:
        try:
            cls, method, is_inline = self.handlers[delivery.type]
            if is_inline:
                return self._handle_inline(delivery)
            message = decode(cls, delivery.body)
        except (KeyError, CodecError) as error:
            return self._reject(delivery, error)
        if self.limit == 1:
            delivery.chain += (self.id,)
        waiting.set(delivery)
        if self.running is None:
            self.running = {}
        self.running[delivery] = scope
        delivery.on_cancel = scope.cancel
        delivery.body = b""
        try:
            value = await method(self.actor, message)
        except BaseException as error:
            if cancelled := _matching_part(error, trio.Cancelled):
                if self.open:
                    delivery.confirm_cancel()
                else:
                    delivery.refuse(LinkLost(self.close_reason))
                raise cancelled from None
            if _matching_part(error, KeyboardInterrupt):
                _pass_on_interrupt(delivery)
            elif delivery.is_ask:
                delivery.fail(error)
            else:
                self.end(error, delivery.type)
        else:
            if delivery.is_ask:
                delivery.reply(value)
        finally:
            del self.running[delivery]
            delivery.chain = ()  # Tasks that outlive the handler do not block its askers.

    def _handle_inline(self, delivery: Delivery) -> None:
        cls, method, _ = self.handlers[delivery.type]
        try:
            message = decode(cls, delivery.body)
        except CodecError as error:
            return self._reject(delivery, error)
        delivery.body = b""
        try:
            method(self.actor, message, delivery)
        except Exception as error:
            if delivery.is_ask:
                delivery.fail(error)
            else:
                self.end(error, delivery.type)

    def _reject(self, delivery: Delivery, error: Exception) -> None:
        problem = error if isinstance(error, CodecError) else f"no handler for {delivery.type}"
        reason = f"{self.id}: {problem}"
        if delivery.is_ask:
            delivery.refuse(BadMessage(reason))
        else:
            self.node.system.undeliverable(self.id, delivery.type, reason)

    def adopt(self, actor: BaseActor) -> None:
        """Open the mailbox for `actor`, which has finished starting."""
        self.actor, self.open = actor, True
        self.handlers, self.limit = handlers_of(type(actor)), actor.concurrency
        while self.borrowed < min(self.limit, len(self.queue or ())):
            self.borrowed += 1
            self.node.task_pool.lend(self)

    async def start(self, cls: type[BaseActor], arguments: bytes, incarnation: int) -> None:
        self.incarnation, self.close_reason = incarnation, ""
        handlers_of(cls)
        actor = build(cls, arguments, self)
        if cls.on_start is not BaseActor.on_start or cls.lifespan is not BaseActor.lifespan:
            await self._prepare(actor)
        if self.close_reason:
            raise LinkLost(f"{self.id} ended while it was starting: {self.close_reason}")
        self.adopt(actor)

    async def _prepare(self, actor: BaseActor) -> None:
        starting = Activity((*current_chain(), self.id))
        self.activities += (starting,)
        waiting.set(starting)
        try:
            with starting.scope:
                if type(actor).lifespan is not BaseActor.lifespan:
                    await self.start_activity(_hold_lifespan, actor)
                await actor.on_start()
        finally:
            starting.chain = ()
            starting.ended.set()
            self.activities = tuple(a for a in self.activities if a is not starting)

    async def start_activity(
        self, function: Callable[..., Awaitable[None]], *arguments: Any
    ) -> None:
        """Start a task that ends with this incarnation. If the task raises, the actor crashes."""
        activity = Activity()

        async def run(task_status: trio.TaskStatus[None]) -> None:
            try:
                with activity.scope:
                    await function(*arguments, started=lambda: register(task_status))
            except Exception as error:
                if activity not in self.activities:
                    raise unwrap_group(error) from error.__cause__
                if self.close_reason:
                    log.exception("%s failed while it was stopping", self.id)
                self.end(error)
            finally:
                activity.ended.set()

        def register(task_status: trio.TaskStatus[None]) -> None:
            self.activities += (activity,)
            task_status.started()

        await self.node.nursery.start(run)

    async def subscribe(self, topic: str) -> None:
        """Forward the messages of `topic` to this mailbox until the incarnation ends."""

        async def forward(started: Callable[[], None]) -> None:
            async with self.node.system.subscribe(topic) as messages:
                started()
                async for message in messages:
                    while True:  # If the actor is slow, the subscription drops messages.
                        with suppress(MailboxFull):
                            await self.node.system.bus.loopback.tell(self.id, message)
                            break

        await self.start_activity(forward)

    def end(self, error: BaseException | None = None, last_message: str = "") -> None:
        """Close the mailbox after the actor has exited or crashed, and tell the supervisor."""
        if self.close_reason:
            return
        report = Exited(id=self.id, incarnation=self.incarnation, last_message=last_message)
        if error is not None:
            remote = RemoteError.of(error)
            report.reason, report.traceback = str(remote), remote.traceback
        self._close(f"it crashed: {report.reason}" if error else "it exited")
        self.node.system.notify(report)

    def _close(self, reason: str) -> None:
        self.open, self.close_reason = False, self.close_reason or reason
        for scope in list((self.running or {}).values()):
            scope.cancel()
        for activity in self.activities:
            if activity.chain:  # Only `on_start` has a chain.
                activity.scope.cancel()

    @property
    def needs_stopping(self) -> bool:
        custom = self.actor is not None and type(self.actor).on_stop is not BaseActor.on_stop
        return bool(self.borrowed or self.activities or self.stopping or custom)

    async def stop(self, reason: str) -> None:
        """End the incarnation, and return once none of its code is running."""
        if self.stopping is not None:  # Returning early would let the next incarnation start.
            return await self.stopping.wait()
        self._close(reason)
        self.stopping = trio.Event()
        try:
            await self._clean_up()
        finally:
            self.stopping.set()
            self.stopping = None

    async def _clean_up(self) -> None:
        actor, self.actor = self.actor, None
        while self.borrowed:
            await self.node.actor_idle.wait()
        if actor is not None and type(actor).on_stop is not BaseActor.on_stop:
            try:
                with trio.fail_after(STOP_GRACE):
                    await actor.on_stop()
            except Exception:
                log.exception("on_stop of %s failed", self.id)
        while self.activities:
            activity = self.activities[0]
            await activity.end()
            self.activities = tuple(a for a in self.activities if a is not activity)

    def discard_mail(self, reason: str) -> None:
        queue, self.queue = self.queue, None
        for delivery in queue or ():
            delivery.refuse(Undelivered(reason))


async def _hold_lifespan(actor: BaseActor, started: Callable[[], None]) -> None:
    async with actor.lifespan():
        started()
        await trio.sleep_forever()


def _pass_on_interrupt(delivery: Delivery) -> None:
    """Redirect Ctrl-C to the program's main task, and only then fail the interrupted ask."""
    signal.raise_signal(signal.SIGINT)
    delivery.on_cancel = None
    trio.lowlevel.current_trio_token().run_sync_soon(
        delivery.refuse, LinkLost("it was interrupted")
    )


def _matching_part(error: BaseException, kind: type[BaseException]) -> BaseException | None:
    """Return the part of `error` that is of the type `kind`, or None."""
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(kind)
    return error if isinstance(error, kind) else None


class TaskPool:
    """Reusable trio tasks that run the handlers of all the actors of a node."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._context = copy_context()
        self._idle: dict[Task, None] = {}

    def lend(self, cell: Cell) -> None:
        """Assign a task to handle the cell's messages until `Cell.next` returns None."""
        if self._idle:
            reschedule(self._idle.popitem()[0], Value(cell))
        else:
            self._context.copy().run(self._nursery.start_soon, self._work, cell)

    @trio.lowlevel.enable_ki_protection
    async def _work(self, cell: Cell) -> None:
        task, idle = current_task(), self._idle

        def abort(_: object) -> Abort:
            del idle[task]
            return Abort.SUCCEEDED

        is_lent = True
        try:
            while True:
                with trio.CancelScope() as scope:
                    began = perf_counter()
                    while not scope.cancel_called:
                        if (delivery := cell.next()) is not None:
                            await cell.handle(delivery, scope)
                            if cell.queue and perf_counter() - began > _TIME_SLICE:
                                await trio.lowlevel.checkpoint()
                                began = perf_counter()
                            continue
                        is_lent = False
                        if len(idle) >= _MAX_IDLE_TASKS:
                            return
                        idle[task] = None
                        cell = await wait_task_rescheduled(abort)
                        is_lent, began = True, perf_counter()
        finally:
            if is_lent:  # The node is closing, and a shielded `Cell.stop` may wait for this task.
                cell.return_task()
