"""One actor's mailbox, and the life of its incarnations on this node.

The cell outlives an incarnation: while it is not `open`, mail waits in it for the next one. It
never restarts anything itself. An actor that ends is reported to the supervisor, which answers
with `Stop`, and then perhaps `Start`.

The trio tasks that run handlers. An idle actor has none: it borrows one when mail arrives.

Starting a task and entering a cancel scope would cost more than all the rest of an ask, so a
task is kept between messages, and keeps its scope until that has been cancelled.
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

_MAX_IDLE = 1024
_SLICE = 0.002
"""How long one task may go through a mailbox before it lets others run."""


class Activity:
    """Something that runs for an actor besides its handlers, and can be ended and waited for."""

    def __init__(self, chain: tuple[str, ...] = ()) -> None:
        self.chain = chain
        self.scope = trio.CancelScope()
        self.ended = trio.Event()

    async def end(self) -> None:
        self.scope.cancel()
        await self.ended.wait()


class Cell:
    __slots__ = (
        "activities",
        "actor",
        "borrowed",
        "closed_because",
        "handlers",
        "host",
        "id",
        "incarnation",
        "limit",
        "open",
        "queue",
        "running",
        "stopping",
    )

    def __init__(self, host: LocalNode, id: str) -> None:
        self.host, self.id = host, id
        self.actor: BaseActor | None = None
        self.handlers: Handlers
        self.limit: float = 1
        self.incarnation = 0
        self.open = False
        self.closed_because = ""
        self.borrowed = 0
        """How many of the pool's tasks are working through the mailbox."""
        self.stopping: trio.Event | None = None
        # These three are None or empty while the actor is idle, which keeps it small.
        self.queue: deque[Delivery] | None = None
        self.running: dict[Delivery, trio.CancelScope] | None = None
        self.activities: tuple[Activity, ...] = ()

    def put(self, delivery: Delivery) -> None:
        if self.queue is None:
            self.queue = deque()
        self.queue.append(delivery)
        if self.open and self.borrowed < self.limit:
            self.borrowed += 1
            self.host.task_pool.lend(self)

    def next(self) -> Delivery | None:
        """The next message for a borrowed task. After None, that task is no longer this cell's."""
        while self.open and self.queue:
            delivery = self.queue.popleft()
            if delivery.take():
                return delivery
        self.borrowed -= 1
        if not self.borrowed:
            self.running = None
            self.queue = self.queue or None
            self.host.actor_idle.notify()
        return None

    async def handle(self, delivery: Delivery, scope: trio.CancelScope) -> None:
        try:
            cls, method = self.handlers[delivery.type]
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
            if cancelled := _part(error, trio.Cancelled):
                if self.open:
                    delivery.stopped()
                else:
                    delivery.refuse(LinkLost(self.closed_because))
                raise cancelled from None
            if _part(error, KeyboardInterrupt):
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
            delivery.chain = ()  # Tasks that the handler left behind keep nobody waiting.

    def _reject(self, delivery: Delivery, error: Exception) -> None:
        problem = error if isinstance(error, CodecError) else f"no handler for {delivery.type}"
        reason = f"{self.id}: {problem}"
        if delivery.is_ask:
            delivery.refuse(BadMessage(reason))
        else:
            self.host.system.undeliverable(self.id, delivery.type, reason)

    def adopt(self, actor: BaseActor) -> None:
        """Open the mailbox for `actor`, which has started."""
        self.actor, self.open = actor, True
        self.handlers, self.limit = handlers_of(type(actor)), actor.concurrency
        while self.borrowed < min(self.limit, len(self.queue or ())):
            self.borrowed += 1
            self.host.task_pool.lend(self)

    async def start(self, cls: type[BaseActor], arguments: bytes, incarnation: int) -> None:
        self.incarnation, self.closed_because = incarnation, ""
        handlers_of(cls)
        actor = build(cls, arguments, self)
        if cls.on_start is not BaseActor.on_start or cls.lifespan is not BaseActor.lifespan:
            await self._prepare(actor)
        if self.closed_because:
            raise LinkLost(f"{self.id} ended while it was starting: {self.closed_because}")
        self.adopt(actor)

    async def _prepare(self, actor: BaseActor) -> None:
        starting = Activity((*current_chain(), self.id))
        self.activities += (starting,)
        waiting.set(starting)
        try:
            with starting.scope:
                if type(actor).lifespan is not BaseActor.lifespan:
                    await self.begin(_hold_lifespan, actor)
                await actor.on_start()
        finally:
            starting.chain = ()
            starting.ended.set()
            self.activities = tuple(a for a in self.activities if a is not starting)

    async def begin(self, function: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        """Start a task that ends with this incarnation, and crashes it by raising."""
        activity = Activity()

        async def run(task_status: trio.TaskStatus[None]) -> None:
            try:
                with activity.scope:
                    await function(*arguments, started=lambda: began(task_status))
            except Exception as error:
                if activity not in self.activities:
                    raise unwrap_group(error) from error.__cause__
                if self.closed_because:
                    log.exception("%s failed while it was stopping", self.id)
                self.end(error)
            finally:
                activity.ended.set()

        def began(task_status: trio.TaskStatus[None]) -> None:
            self.activities += (activity,)
            task_status.started()

        await self.host.nursery.start(run)

    async def follow(self, topic: str) -> None:
        async def forward(started: Callable[[], None]) -> None:
            async with self.host.system.subscribe(topic) as messages:
                started()
                async for message in messages:
                    while True:  # Behind a slow actor, it is the subscription that gives way.
                        with suppress(MailboxFull):
                            await self.host.system.bus.loopback.tell(self.id, message)
                            break

        await self.begin(forward)

    def end(self, error: BaseException | None = None, last_message: str = "") -> None:
        """The actor has ended by itself: take no more mail, and tell the supervisor."""
        if self.closed_because:
            return
        report = Exited(id=self.id, incarnation=self.incarnation, last_message=last_message)
        if error is not None:
            remote = RemoteError.of(error)
            report.reason, report.traceback = str(remote), remote.traceback
        self._close(f"it crashed: {report.reason}" if error else "it exited")
        self.host.system.notify(report)

    def _close(self, reason: str) -> None:
        self.open, self.closed_because = False, self.closed_because or reason
        for scope in list((self.running or {}).values()):
            scope.cancel()
        for activity in self.activities:
            if activity.chain:  # It is `on_start`.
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
            await self._wind_down()
        finally:
            self.stopping.set()
            self.stopping = None

    async def _wind_down(self) -> None:
        actor, self.actor = self.actor, None
        while self.borrowed:
            await self.host.actor_idle.wait()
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
    """Ctrl-C is meant for the program's main task, which must hear of it before the asker does."""
    signal.raise_signal(signal.SIGINT)
    delivery.on_cancel = None
    trio.lowlevel.current_trio_token().run_sync_soon(
        delivery.refuse, LinkLost("it was interrupted")
    )


def _part(error: BaseException, kind: type[BaseException]) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(kind)
    return error if isinstance(error, kind) else None


class TaskPool:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._context = copy_context()
        self._idle: dict[Task, None] = {}

    def lend(self, cell: Cell) -> None:
        """Have a task handle the cell's messages until `Cell.next` gives it none."""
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

        while True:
            with trio.CancelScope() as scope:
                began = perf_counter()
                while not scope.cancel_called:
                    if (delivery := cell.next()) is not None:
                        await cell.handle(delivery, scope)
                        if cell.queue and perf_counter() - began > _SLICE:
                            await trio.lowlevel.checkpoint()
                            began = perf_counter()
                    elif len(idle) < _MAX_IDLE:
                        idle[task] = None
                        cell = await wait_task_rescheduled(abort)
                        began = perf_counter()
                    else:
                        return
