"""The supervisor's side of joining: machines come, drain, and are given up.

A machine is a member as long as its `JoinCluster` lasts. Whichever link breaks first, the
keeper's or the supervisor's, that ask ends, the keeper kills its nodes, and the supervisor gives
them up. A machine that comes back starts afresh, so nothing of its last life can be mistaken for
the new one's.
"""

import logging
import math
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from typing import Any

import trio

from callboard_actors.core import Node, System, SystemActor, handler
from callboard_actors.core.nodes.main import NodeConfig
from callboard_bus import CallboardError, Delivery, LinkLost, Message, Undelivered
from callboard_bus.frames import OTHER_VERSION
from callboard_bus.requests import waiting

from . import invites
from .file_server import FileServer
from .messages import (
    DEPOT,
    KEEPER,
    REGISTRAR,
    ClusterError,
    Fork,
    Hello,
    JoinCluster,
    Kill,
    Leave,
    MembershipStatus,
    Probe,
    Refresh,
    WaitForExit,
    Welcome,
)

log = logging.getLogger("callboard")

_REREAD = 2.0
"""How often the invites are read unasked: another machine that shares the home may change them."""


def accept_machines(system: System) -> "Membership":
    """Let invited machines join `system`, which has a network, until it closes."""
    depot = FileServer()
    registrar = Membership(system, depot)
    system.local_node.install(DEPOT, depot)
    system.local_node.install(REGISTRAR, registrar)
    system.pool.may_grow = True
    registrar.read_invites()
    system.local_node.nursery.start_soon(depot.keep)
    system.local_node.nursery.start_soon(registrar.follow_invites)
    return registrar


@dataclass
class EphemeralInvite:
    """An invite that is not kept in the home, for a machine that this supervisor starts itself."""

    invite: invites.Invite
    joined: trio.Event
    revoked: bool = False


class Member:
    """One life of a joined machine. It runs nodes as the fork server does, through its keeper."""

    def __init__(
        self, system: System, depot: FileServer, offer: JoinCluster, name: str, key: str
    ) -> None:
        self.offer, self.name, self.credential, self.host = offer, name, key, offer.host
        self.exit_reason = ""
        self.ended = trio.Event()
        self._system, self._depot = system, depot
        self._link = system.bus.link(offer.address)

    async def ask(self, message: Message[Any]) -> Any:
        return await self._link.ask(KEEPER, message)

    def end(self, why: str) -> None:
        if not self.exit_reason:
            self.exit_reason = f"the machine {self.name} {why}"
            if self._system.processes.machines.get(self.name) is self:
                log.info(self.exit_reason)
                self._system.processes.remove_machine(self.name, self.exit_reason)
            self._system.bus.hang_up(self.offer.address, self.exit_reason)
            self.ended.set()

    def complete(self, orders: NodeConfig) -> NodeConfig:
        return orders

    async def fork(self, orders: NodeConfig) -> int:
        try:
            pid: int = await self.ask(Fork(orders=orders, program=await self._depot.program()))
        except CallboardError as error:
            self.end(f"could not start a node: {error}")
            return 0
        return pid

    async def wait(self, serial: int) -> int:
        try:
            code: int = await self.ask(WaitForExit(serial=serial))
        except CallboardError as error:
            self.end(f"was lost: {error}")
            return -signal.SIGKILL
        return code

    async def kill(self, serial: int) -> None:
        with suppress(CallboardError):
            await self.ask(Kill(serial=serial))


class Membership(SystemActor):
    concurrency = math.inf

    def __init__(self, system: System, depot: FileServer) -> None:
        self._system, self._depot = system, depot
        self._members: dict[str, Member] = {}
        self._guests: dict[str, EphemeralInvite] = {}
        """By public key."""

    @asynccontextmanager
    async def guest(self, joined: trio.Event) -> AsyncIterator[EphemeralInvite]:
        """Admit one more key while the block lasts. `joined` is set once it has been used."""
        invite = invites.draw_up(self._system.address, "guest")
        self._guests[invite.public_key] = guest = EphemeralInvite(invite, joined)
        try:
            await self.refresh(Refresh())
            yield guest
        finally:
            self._guests.pop(invite.public_key, None)

    @handler
    async def hello(self, message: Hello) -> None:
        if message.release != (ours := version("callboard")):
            both = f"the node has Callboard {message.release:.40} and the supervisor has {ours}"
            raise _refusal(f"{both}: {OTHER_VERSION}")

    @handler
    async def attend(self, offer: JoinCluster) -> str:
        name = self._name_for(offer)
        member = self._members[name] = Member(self._system, self._depot, offer, name, _asker())
        nodes = [
            Node(name=f"{name}/{n}", cwd=offer.workspace, labels=offer.labels, machine=name)
            for n in range(1, offer.nodes + 1)
        ]
        try:
            await _probe(member)
            if not member.exit_reason:
                self._system.processes.add_machine(name, member, nodes)
                with suppress(CallboardError):
                    for node in nodes:
                        await self._system.processes.running(node)
                    await self._system.processes.broadcast_members()
                await _welcome(member, nodes)
                if (guest := self._guests.get(member.credential)) and not member.exit_reason:
                    guest.joined.set()
            await member.ended.wait()
            return member.exit_reason
        finally:
            member.end("was lost: its connection ended")
            if self._members.get(name) is member:
                del self._members[name]

    def _name_for(self, offer: JoinCluster) -> str:
        for name, member in self._members.items():
            if member.offer.keeper == offer.keeper:  # It noticed the cut before this end did.
                member.end("was cut off, and has come back")
                return name
        if offer.name not in self._members:
            return offer.name
        if offer.exact:
            host = self._members[offer.name].host
            raise _refusal(f"{offer.name} has joined already, from {host}: choose another --name")
        numbered = (f"{offer.name}-{number}" for number in count(2))
        return next(name for name in numbered if name not in self._members)

    @handler
    async def leave(self, message: Leave) -> None:
        if (member := self._members.get(message.name)) is None or member.exit_reason:
            return
        system = self._system
        system.processes.drain_machine(member.name)

        def nodes() -> list[Node]:
            return [p.node for p in system.processes.current() if p.machine is member]

        while any(system.pool.load[node.name] for node in nodes()):
            await trio.sleep(0.05)
        for node in nodes():
            await system.stop_node(node)

    @handler
    async def refresh(self, message: Refresh) -> MembershipStatus:
        member = self._members.get(message.shut_out)
        if guest := member and self._guests.pop(member.credential, None):
            guest.revoked = True
        if self.read_invites():
            await self._system.processes.broadcast_members()
        credentials = {name: member.credential for name, member in self._members.items()}
        return MembershipStatus(
            address=self._system.address, credentials=credentials, shut_out=bool(guest)
        )

    def read_invites(self) -> bool:
        """Admit the home's invites and no others. True if that is a change."""
        bus = self._system.bus
        assert bus.credential
        admitted = {bus.credential.public, *invites.issued().values(), *self._guests}
        if changed := admitted != bus.router.admitted:
            bus.admit(admitted)
            for member in self._members.values():
                if member.credential not in admitted:
                    member.end("was shut out: its invite was revoked")
        return changed

    async def follow_invites(self) -> None:
        while True:
            await trio.sleep(_REREAD)
            with suppress(OSError, ValueError):
                await self.refresh(Refresh())


async def _probe(member: Member) -> None:
    try:
        await member.ask(Probe())
    except (Undelivered, LinkLost) as error:
        cure = "open its firewall, or name another of its interfaces with --listen"
        raise _refusal(f"the supervisor cannot reach {member.name} ({error}): {cure}") from None


async def _welcome(member: Member, nodes: list[Node]) -> None:
    with suppress(CallboardError):  # It has been lost, and `JoinCluster` is about to say so.
        await member.ask(Welcome(name=member.name, nodes=[node.name for node in nodes]))


def _refusal(reason: str) -> ClusterError:
    log.warning("refused a node: %s", reason)
    return ClusterError(f"The supervisor refused this node: {reason}.")


def _asker() -> str:
    """The public key that the asker proved to hold."""
    delivery = waiting.get()
    assert isinstance(delivery, Delivery)
    return delivery.link.credential
