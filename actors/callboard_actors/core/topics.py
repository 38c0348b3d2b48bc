"""Publish and subscribe. A publisher never waits: a subscriber that falls behind gets a `Gap`.

Every node knows which nodes subscribe to each topic. A message is sent directly to each of them
once, and costs nothing if there are none. Subscribing returns only after the other nodes have been
informed.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import trio

from callboard_bus import CallboardError, Link, Message
from callboard_bus.codec import decode, encode
from callboard_bus.credit import OVERHEAD
from callboard_bus.messages import wire_name

from .imports import find
from .messages import NODE_CONTROLLER, Published, SetSubscribed
from .ref import current_system
from .signal import ChangeSignal

if TYPE_CHECKING:
    from .system import System

BACKLOG = 16 * 2**20
"""The number of bytes that may be queued for one subscriber."""


class Gap(Message[None]):
    """A placeholder for messages that were dropped because the subscriber was too slow."""

    missed: int
    """The number of dropped messages."""


class Subscription:
    """An async iterator over the messages that are published on one topic.

    Use it in `async with`, or `await` it and call `close` when you are done. It yields a `Gap` in
    place of messages that were dropped because it was read too slowly.

        async with runtime.subscribe("prices") as messages:
            async for message in messages:
                print(message)
    """

    def __init__(self, topics: Topics, topic: str) -> None:
        self.topic, self._topics = topic, topics
        self._backlog: deque[Published | Gap] = deque()
        self._bytes = 0
        self._arrival = ChangeSignal()
        self._closed = False

    async def __aenter__(self) -> Self:
        await self._topics.add(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def close(self) -> None:
        """Unsubscribe. Iteration ends after the messages that are already queued."""
        self._closed = True
        self._topics.remove(self)
        self._arrival.notify()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        await trio.lowlevel.checkpoint()
        while not self._backlog:
            if self._closed:
                raise StopAsyncIteration
            await self._arrival.wait()
        item = self._backlog.popleft()
        if isinstance(item, Gap):
            return item
        self._bytes -= len(item.body) + OVERHEAD
        current_system.set(self._topics.system)
        return decode(find(item.type), item.body)

    def enqueue(self, item: Published) -> None:
        """Queue a published message, or count it in a `Gap` if the queue is full."""
        if self._bytes < BACKLOG:
            self._bytes += len(item.body) + OVERHEAD
            self._backlog.append(item)
        else:
            if not isinstance(gap := self._backlog[-1], Gap):
                self._backlog.append(gap := Gap(missed=0))
            gap.missed += decode(Gap, item.body).missed if item.type == wire_name(Gap) else 1
        self._arrival.notify()


class Topics:
    """This node's subscriptions, and the addresses of the nodes that subscribe to each topic."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.subscribers: dict[str, list[str]] = {}
        self._local: dict[str, dict[Subscription, None]] = {}
        self._missed: dict[tuple[str, str], int] = {}
        self._subscribing = trio.Lock()

    def set_subscribers(self, topic: str, addresses: list[str]) -> None:
        if addresses:
            self.subscribers[topic] = addresses
        else:
            self.subscribers.pop(topic, None)

    def publish(self, topic: str, message: Message[Any]) -> None:
        if not (addresses := self.subscribers.get(topic)):
            return
        published = _published(topic, message)
        for address in addresses:
            link = self.system.bus.link(address)
            if (address, topic) in self._missed:
                self._missed[address, topic] += 1
            elif not link.tell_nowait(NODE_CONTROLLER, published):
                self._missed[address, topic] = 1
                self.system.local_node.nursery.start_soon(self._report_gap, link, address, topic)

    async def _report_gap(self, link: Link, address: str, topic: str) -> None:
        while (missed := self._missed[address, topic]) and not link.lost:
            with suppress(CallboardError):
                await link.tell(NODE_CONTROLLER, _published(topic, Gap(missed=missed)))
                self._missed[address, topic] -= missed
        del self._missed[address, topic]

    def deliver(self, published: Published) -> None:
        for subscription in self._local.get(published.topic, ()):
            subscription.enqueue(published)

    async def add(self, subscription: Subscription) -> None:
        topic = subscription.topic
        if not self.system.address:
            raise CallboardError(
                f"A client cannot subscribe to {topic}. It can only use `ask` and `tell`."
            )
        async with self._subscribing:
            subscribers = self._local.setdefault(topic, {})
            subscribers[subscription] = None
            try:
                if len(subscribers) == 1:
                    await self.system.supervisor.ask(self._subscription_change(topic, True))
            except BaseException:
                self.remove(subscription)
                raise

    def remove(self, subscription: Subscription) -> None:
        topic = subscription.topic
        if subscription in self._local.get(topic, ()):
            del self._local[topic][subscription]
            if not self._local[topic]:
                del self._local[topic]
                self.system.notify(self._subscription_change(topic, False))

    def _subscription_change(self, topic: str, subscribed: bool) -> SetSubscribed:
        return SetSubscribed(topic=topic, address=self.system.address, subscribed=subscribed)


def _published(topic: str, message: Message[Any]) -> Published:
    return Published(topic=topic, type=wire_name(type(message)), body=encode(message))
