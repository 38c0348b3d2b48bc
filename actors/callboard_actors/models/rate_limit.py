"""One limit and one cool-down for each endpoint, across every node.

- A cool-down is published, and each node keeps its own copy. So while an endpoint has no limits, a
  request costs no message at all.
- A permit is an ask that the gate never answers. However the asker ends, by finishing, by being
  cancelled or by losing its node, the bus cancels the handler, and that frees the permit.
- A gate that restarts forgets its permits. Requests in flight go on; those waiting ask again.
"""

import math
import random
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

import trio

from callboard_bus import Message, background

from ..core import ActorLost, Node, System, SystemActor, handler
from ..protocol.chat import ModelError
from .config import RateLimits

MAX_IN_FLIGHT = 1000
"""The requests, each with a connection, that one node has open to one endpoint."""

_NODE = Node(name="limits")


class CoolDown(Message[None]):
    seconds: float


class Hold(Message[None]):
    """Queue for a permit, and keep it until this ask is cancelled."""

    token: str


class AwaitPermit(Message[None]):
    """Replies once the `Hold` with this ticket has its permit."""

    token: str


class RateLimiter(SystemActor):
    """Admits requests in order, spaced evenly, and no more at once than the limit."""

    kind = "limiter"
    concurrency = math.inf

    def __init__(self, limits: RateLimits) -> None:
        self._permits = trio.CapacityLimiter(limits.max_concurrency or math.inf)
        self._spacing = 60 / (limits.requests_per_minute or math.inf)
        self._turnstile = trio.StrictFIFOLock()
        self._next = -math.inf
        self._granted: defaultdict[str, trio.Event] = defaultdict(trio.Event)

    @handler
    async def hold(self, message: Hold) -> None:
        try:
            async with self._permits:
                async with self._turnstile:
                    await trio.sleep_until(self._next)
                    self._next = trio.current_time() + self._spacing
                self._granted[message.token].set()
                await trio.sleep_forever()
        finally:
            self._granted.pop(message.token, None)

    @handler
    async def await_permit(self, message: AwaitPermit) -> None:
        try:
            await self._granted[message.token].wait()
        finally:
            self._granted.pop(message.token, None)


class RateLimiterClient:
    """One node's side of an endpoint's limits."""

    def __init__(self, system: System, endpoint: str, limits: RateLimits) -> None:
        self._system = system
        self._limits = RateLimits(**limits.model_dump(include={*RateLimits.model_fields}))
        self._is_limited = self._limits != RateLimits()
        self._name = f"limits:{endpoint}"
        self._in_flight = trio.Semaphore(MAX_IN_FLIGHT)
        self._cool_until = -math.inf
        self._listening = trio.CancelScope()

    async def start(self) -> None:
        """Hear of other nodes' cool-downs, from now until `close`."""
        await self._system.local_node.nursery.start(self._listen)

    def close(self) -> None:
        self._listening.cancel()

    async def cool_down(self, seconds: float) -> None:
        """Have every node send nothing new for `seconds`."""
        self._cool(seconds)
        await self._system.publish(self._name, CoolDown(seconds=seconds))

    @asynccontextmanager
    async def permit(self) -> AsyncIterator[None]:
        """Wait until one request may be sent. Raises `ModelError` if the gate is gone for good."""
        try:
            self._in_flight.acquire_nowait()
        except trio.WouldBlock:
            await self._in_flight.acquire()
        try:
            while True:
                while (left := self._cool_until - trio.current_time()) > 0:
                    await trio.sleep(left * random.uniform(1, 1.25))
                async with self._from_gate() if self._is_limited else nullcontext(True) as granted:
                    if granted and trio.current_time() >= self._cool_until:
                        yield
                        return
        finally:
            self._in_flight.release()

    @asynccontextmanager
    async def _from_gate(self) -> AsyncIterator[bool]:
        """Gives False if the gate was lost first."""
        try:
            gate = await self._system.service(self._name, RateLimiter, self._limits, node=_NODE)
        except ActorLost as error:
            raise ModelError(f"The endpoint's limits cannot be kept: {error}") from None
        token, granted, waiting = secrets.token_hex(8), False, trio.CancelScope()

        async def hold() -> None:
            with suppress(ActorLost):
                await gate.ask(Hold(token=token))
            waiting.cancel()

        async with background() as nursery:
            nursery.start_soon(hold)
            with waiting, suppress(ActorLost):
                await gate.ask(AwaitPermit(token=token))
                granted = True
            yield granted

    async def _listen(self, task_status: trio.TaskStatus[None]) -> None:
        with self._listening:
            async with self._system.subscribe(self._name) as messages:
                task_status.started()
                async for message in messages:
                    if isinstance(message, CoolDown):
                        self._cool(message.seconds)

    def _cool(self, seconds: float) -> None:
        self._cool_until = max(self._cool_until, trio.current_time() + seconds)
