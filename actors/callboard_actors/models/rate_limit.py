"""Applies one rate limit and one cool-down to each endpoint, across all nodes.

- A cool-down is published, and each node keeps its own copy. A request to an endpoint without
  limits therefore costs no message.
- A permit is an ask that the limiter never answers. When the asker finishes, is cancelled or loses
  its node, the bus cancels the handler, which releases the permit.
- A limiter that restarts loses its permits. Requests in flight continue, and waiting requests ask
  again.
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
"""The most requests that one node has open to one endpoint. Each uses its own connection."""

_NODE = Node(name="limits")


class CoolDown(Message[None]):
    """Tells every node to send no new request to the endpoint for `seconds`."""

    seconds: float


class HoldPermit(Message[None]):
    """Queues for a permit, and holds it until this ask is cancelled."""

    token: str


class AwaitPermit(Message[None]):
    """Waits until the `HoldPermit` with the same token has its permit."""

    token: str


class RateLimiter(SystemActor):
    """The actor that admits an endpoint's requests in order, evenly spaced and within its limit."""

    kind = "limiter"
    concurrency = math.inf

    def __init__(self, limits: RateLimits) -> None:
        self._permits = trio.CapacityLimiter(limits.max_concurrency or math.inf)
        self._spacing = 60 / (limits.requests_per_minute or math.inf)
        self._spacing_lock = trio.StrictFIFOLock()
        self._next = -math.inf
        self._granted: defaultdict[str, trio.Event] = defaultdict(trio.Event)

    @handler
    async def hold(self, message: HoldPermit) -> None:
        try:
            async with self._permits:
                async with self._spacing_lock:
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
    """One node's client of an endpoint's rate limiter."""

    def __init__(self, system: System, endpoint: str, limits: RateLimits) -> None:
        self._system = system
        self._limits = RateLimits(**limits.model_dump(include={*RateLimits.model_fields}))
        self._is_limited = self._limits != RateLimits()
        self._name = f"limits:{endpoint}"
        self._in_flight = trio.Semaphore(MAX_IN_FLIGHT)
        self._cool_until = -math.inf
        self._listening = trio.CancelScope()

    async def start(self) -> None:
        """Subscribe to the cool-downs of other nodes, until `close` is called."""
        await self._system.local_node.nursery.start(self._listen)

    def close(self) -> None:
        self._listening.cancel()

    async def cool_down(self, seconds: float) -> None:
        """Stop every node from sending new requests for `seconds`."""
        self._extend_cool_down(seconds)
        await self._system.publish(self._name, CoolDown(seconds=seconds))

    @asynccontextmanager
    async def permit(self) -> AsyncIterator[None]:
        """Hold a permit for one request. Raise `ModelError` if the limiter cannot be started."""
        try:
            self._in_flight.acquire_nowait()
        except trio.WouldBlock:
            await self._in_flight.acquire()
        try:
            while True:
                while (left := self._cool_until - trio.current_time()) > 0:
                    await trio.sleep(left * random.uniform(1, 1.25))
                async with (
                    self._permit_from_limiter()
                    if self._is_limited
                    else nullcontext(True) as granted
                ):
                    if granted and trio.current_time() >= self._cool_until:
                        yield
                        return
        finally:
            self._in_flight.release()

    @asynccontextmanager
    async def _permit_from_limiter(self) -> AsyncIterator[bool]:
        """Hold a permit and yield True, or yield False if the limiter was lost first."""
        try:
            limiter = await self._system.service(self._name, RateLimiter, self._limits, node=_NODE)
        except ActorLost as error:
            raise ModelError(f"The endpoint's rate limiter is not running: {error}") from None
        token, granted, waiting = secrets.token_hex(8), False, trio.CancelScope()

        async def hold() -> None:
            with suppress(ActorLost):
                await limiter.ask(HoldPermit(token=token))
            waiting.cancel()

        async with background() as nursery:
            nursery.start_soon(hold)
            with waiting, suppress(ActorLost):
                await limiter.ask(AwaitPermit(token=token))
                granted = True
            yield granted

    async def _listen(self, task_status: trio.TaskStatus[None]) -> None:
        with self._listening:
            async with self._system.subscribe(self._name) as messages:
                task_status.started()
                async for message in messages:
                    if isinstance(message, CoolDown):
                        self._extend_cool_down(message.seconds)

    def _extend_cool_down(self, seconds: float) -> None:
        self._cool_until = max(self._cool_until, trio.current_time() + seconds)
