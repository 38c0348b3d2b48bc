"""The `Bus`: one process's links to other processes, from dialling until they are lost."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Protocol

import msgpack
import trio

from .addresses import shortcut, split
from .background import background
from .frames import WIRE_VERSION, Loopback, SocketLink
from .keys import KeyPair
from .link import DeadLetter, Link, LinkOwner
from .router import NOT_ADMITTED, OpenTransport, Router

HEARTBEAT = 0.5
"""The seconds between heartbeats."""
CANCEL_GRACE = 2.0
"""The seconds that a cancelled handler may take to end before it is reported as overdue."""


class Receiver(LinkOwner, Protocol):
    """The callbacks through which a bus delivers messages and reports failures."""

    def overdue(self, address: str, mailbox: str) -> None:
        """Report that a cancelled handler at `address` has not ended in time."""

    def link_lost(self, address: str) -> None:
        """Report that a link that this process dialled has broken."""


class Bus:
    """The socket and the links of one process.

    Over tcp it listens with `keys` and dials with `credential`, which defaults to the same pair.
    """

    def __init__(
        self,
        receiver: Receiver,
        keys: KeyPair | None = None,
        credential: KeyPair | None = None,
        transport: OpenTransport = Router,
    ) -> None:
        self.receiver = receiver
        self.credential = credential or keys
        self.router = transport(self, keys, self.credential)
        self.pack = msgpack.Packer(unicode_errors="replace").pack
        self.loopback = Loopback(self)
        self.closed = False
        self.links: dict[str, Link] = {}
        """The live links that this end dialled, by address."""
        self.peers: dict[bytes, SocketLink] = {}
        self._endpoints: dict[str, SocketLink] = {}
        self._unflushed: list[Loopback | SocketLink] = []
        self._closing: list[SocketLink] = []
        self._folder = ""

    def listen(self, url: str, folder: str = "") -> str:
        """Accept links at `url`, and return the address at which others reach this process.

        Processes that give the same private `folder` use ipc sockets in it instead of tcp.
        """
        address = self.router.listen(url)
        self.links[address] = self.loopback
        if folder and (key := split(address)[1]):
            self._folder = folder
            self.router.listen(f"ipc://{shortcut(folder, key)}")
        return address

    def admit(self, keys: Iterable[str]) -> None:
        """Allow only these public keys to dial over tcp, and close the links of all others."""
        self.router.admitted = set(keys)
        for link in list(self.peers.values()):
            if link.credential and link.credential not in self.router.admitted:
                self._refuse(link, NOT_ADMITTED)

    def link(self, address: str) -> Link:
        """Return the link to `address`. A new link can be used at once, while it connects."""
        return self.links.get(address) or self._dial(address)

    def _dial(self, address: str) -> Link:
        """Dial all candidate endpoints at once. The link uses the first to finish a handshake."""
        endpoints, key = split(address)
        if self._folder and key and os.path.exists(nearby := shortcut(self._folder, key)):
            endpoints = [f"ipc://{nearby}"]
        # ZeroMQ names a connection by its endpoint alone, so two links cannot share one.
        if not (free := [each for each in endpoints if each not in self._endpoints]):
            self.drop(self._endpoints[endpoints[0]], "another listener has taken over the endpoint")
            free = endpoints[:1]
        candidates = {endpoint: self.router.dial(endpoint, key) for endpoint in free}
        link = SocketLink(self, candidates[free[0]], address)
        link.candidates, link.held = candidates, [] if len(free) > 1 else None
        self.links[address] = self.peers[link.peer] = link
        self._endpoints |= dict.fromkeys(free, link)
        link.send_frame(WIRE_VERSION, [])
        return link

    def hang_up(self, address: str, reason: str) -> None:
        """Close the link that this process dialled to `address`, if there is one."""
        if isinstance(link := self.links.get(address), SocketLink):
            self.drop(link, reason)

    def silence(self, address: str) -> float:
        """Return the seconds since the last frame from `address`, accurate to one heartbeat.

        The value grows while that process is paused or blocked, but not while this one is. It
        counts from the first contact, and this call dials if there has been none.
        """
        link = None if self.closed else self.link(address)
        return link.silence if isinstance(link, SocketLink) else 0.0

    def drop(self, link: SocketLink, reason: str) -> None:
        if self.peers.pop(link.peer, None) is None:
            return
        if link.address:
            del self.links[link.address]
            for endpoint in list(link.candidates):
                self._abandon(link, endpoint, reason)
            reason = "; ".join(link.failures)
        link.close(reason)
        link.cancelled = {id: 0 for id, delivery in link.serving.items() if delivery.is_ask}
        if link.cancelled:
            self._closing.append(link)
        if link.address:
            self.receiver.link_lost(link.address)

    def _abandon(self, link: SocketLink, endpoint: str, reason: str) -> None:
        del link.candidates[endpoint], self._endpoints[endpoint]
        link.failures.append(f"{endpoint}: {reason}")
        self.router.hang_up(endpoint)

    def _refuse(self, link: SocketLink, reason: str) -> None:
        self.router.send(link.peer, self.pack((-1, reason)))
        self.drop(link, reason)

    def flush_soon(self, link: Loopback | SocketLink) -> None:
        self._unflushed.append(link)
        self.router.wake()

    def flush(self) -> None:
        while self._unflushed:
            self._unflushed.pop().flush()

    def introduce(self, peer: bytes, credential: str) -> None:
        if peer.isdigit():  # A late frame on a link that this process dialled and dropped.
            return
        link = self.peers[peer] = SocketLink(self, peer)
        link.credential = credential
        if credential and credential not in self.router.admitted:  # Revoked since the handshake.
            self._refuse(link, NOT_ADMITTED)
        else:
            link.send_frame(WIRE_VERSION, [])

    def frame(self, peer: bytes, frame: bytes, attachments: list[memoryview]) -> None:
        if (link := self.peers.get(peer)) is None:
            return
        try:
            link.read_frame(frame, attachments)
        except Exception as error:
            reason = f"a frame was malformed or out of order ({error or type(error).__name__})"
            self._refuse(link, reason)
            self.receiver.dead_letter(DeadLetter(mailbox="", message_type="", reason=reason))

    def connected(self, endpoint: str) -> None:
        if link := self._endpoints.get(endpoint):
            if link.held is not None:
                self._choose_endpoint(link, endpoint)
            link.reached = True
            link.dialled.set()

    def _choose_endpoint(self, link: SocketLink, endpoint: str) -> None:
        for other in link.candidates.keys() - {endpoint}:
            self._abandon(link, other, "")
        link.failures.clear()
        del self.peers[link.peer]
        link.peer, held, link.held = link.candidates[endpoint], link.held, None
        self.peers[link.peer] = link
        for frame, attachments in held or ():
            self.router.send(link.peer, frame, attachments)

    def disconnected(self, endpoint: str, reason: str) -> None:
        if link := self._endpoints.get(endpoint):
            if len(link.candidates) > 1:
                self._abandon(link, endpoint, reason)
            else:
                self.drop(link, reason)

    @trio.lowlevel.enable_ki_protection
    async def send_heartbeats(self) -> None:
        """Send heartbeats, which also detect dead askers, and report overdue cancellations."""
        while True:
            await trio.sleep(HEARTBEAT)
            self._closing = [link for link in self._closing if link.serving]
            for link in list(self.peers.values()):
                if link.unroutable:
                    self.drop(link, "the connection closed")
                link.silence += HEARTBEAT
                link.send_frame((), [])
                link.extend_cancel_grace()
            for each in [self.loopback, *self.peers.values(), *self._closing]:
                self._report_overdue(each)

    def _report_overdue(self, link: Link) -> None:
        for id, beats in list(link.cancelled.items()):
            link.cancelled[id] = beats + 1
            stuck = link.serving.get(id) if link.lost else link.pending.get(id)
            if stuck and beats == CANCEL_GRACE // HEARTBEAT:
                self.receiver.overdue(link.address, stuck.mailbox)

    async def wait_taken(self, seconds: float) -> None:
        """Wait at most `seconds` until every tell has been taken from its mailbox or has failed."""
        with trio.move_on_after(seconds):
            for link in list(self.links.values()):
                await link.wait_taken()

    def close(self) -> None:
        self.flush()
        self.closed = True
        for link in list(self.peers.values()):
            link.close("the runtime has closed")
        self.loopback.close("the runtime has closed")
        self.router.close()


@asynccontextmanager
async def open_bus(
    receiver: Receiver,
    keys: KeyPair | None = None,
    credential: KeyPair | None = None,
    transport: OpenTransport = Router,
) -> AsyncIterator[Bus]:
    """Open a bus that works until the block exits, even while the block is being cancelled."""
    bus = Bus(receiver, keys, credential, transport)
    try:
        async with background(bus.router.run, bus.send_heartbeats):
            yield bus
    finally:
        bus.close()
