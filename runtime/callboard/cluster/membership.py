"""The supervisor's side of cluster membership: machines join, drain, or are declared lost.

A machine is a member while its `JoinCluster` request lasts. If either the node agent's link or the
supervisor's link breaks, that request ends, the node agent kills its nodes, and the supervisor
declares them lost. A machine that reconnects starts with new nodes, so nothing from its earlier
membership can be mistaken for part of the new one.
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
    FILE_SERVER,
    MEMBERSHIP,
    NODE_AGENT,
    ClusterError,
    ForkNode,
    Hello,
    JoinCluster,
    KillNode,
    Leave,
    MembershipStatus,
    Probe,
    Refresh,
    WaitForExit,
    Welcome,
)

log = logging.getLogger("callboard")

_POLL_INTERVAL = 2.0
"""Seconds between reads of the invites. Another machine that shares the home may change them."""


def accept_machines(system: System) -> "Membership":
    """Let invited machines join `system`, which must have a network, until it closes."""
    file_server = FileServer()
    membership = Membership(system, file_server)
    system.local_node.install(FILE_SERVER, file_server)
    system.local_node.install(MEMBERSHIP, membership)
    system.pool.may_grow = True
    membership.read_invites()
    system.local_node.nursery.start_soon(file_server.hold_leases)
    system.local_node.nursery.start_soon(membership.poll_invites)
    return membership


@dataclass
class EphemeralInvite:
    """An invite that exists only in memory, for a machine that this supervisor launches."""

    invite: invites.Invite
    joined: trio.Event
    revoked: bool = False


class Member:
    """One membership of a joined machine.

    It has the interface of the fork server, and starts nodes through the machine's node agent.
    """

    def __init__(
        self, system: System, file_server: FileServer, request: JoinCluster, name: str, key: str
    ) -> None:
        self.request, self.name, self.credential, self.host = request, name, key, request.host
        self.exit_reason = ""
        self.ended = trio.Event()
        self._system, self._file_server = system, file_server
        self._link = system.bus.link(request.address)

    async def ask(self, message: Message[Any]) -> Any:
        return await self._link.ask(NODE_AGENT, message)

    def end(self, reason: str) -> None:
        if not self.exit_reason:
            self.exit_reason = f"the machine {self.name} {reason}"
            if self._system.processes.machines.get(self.name) is self:
                log.info(self.exit_reason)
                self._system.processes.remove_machine(self.name, self.exit_reason)
            self._system.bus.hang_up(self.request.address, self.exit_reason)
            self.ended.set()

    def complete(self, config: NodeConfig) -> NodeConfig:
        return config

    async def fork(self, config: NodeConfig) -> int:
        try:
            pid: int = await self.ask(
                ForkNode(config=config, program=await self._file_server.program())
            )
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
            await self.ask(KillNode(serial=serial))


class Membership(SystemActor):
    """The actor that admits machines and tracks the current members."""

    concurrency = math.inf

    def __init__(self, system: System, file_server: FileServer) -> None:
        self._system, self._file_server = system, file_server
        self._members: dict[str, Member] = {}
        self._ephemeral: dict[str, EphemeralInvite] = {}
        """By public key."""

    @asynccontextmanager
    async def ephemeral_invite(self, joined: trio.Event) -> AsyncIterator[EphemeralInvite]:
        """Accept a new key during the block. `joined` is set when a machine joins with it."""
        invite = invites.generate(self._system.address, "ephemeral")
        self._ephemeral[invite.public_key] = ephemeral = EphemeralInvite(invite, joined)
        try:
            await self.refresh(Refresh())
            yield ephemeral
        finally:
            self._ephemeral.pop(invite.public_key, None)

    @handler
    async def hello(self, message: Hello) -> None:
        if message.release != (ours := version("callboard")):
            both = f"the node has Callboard {message.release:.40} and the supervisor has {ours}"
            raise _refusal(f"{both}: {OTHER_VERSION}")

    @handler
    async def join(self, request: JoinCluster) -> str:
        name = self._name_for(request)
        member = self._members[name] = Member(
            self._system, self._file_server, request, name, _sender_key()
        )
        nodes = [
            Node(name=f"{name}/{n}", cwd=request.workspace, labels=request.labels, machine=name)
            for n in range(1, request.nodes + 1)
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
                if (ephemeral := self._ephemeral.get(member.credential)) and not member.exit_reason:
                    ephemeral.joined.set()
            await member.ended.wait()
            return member.exit_reason
        finally:
            member.end("was lost: its connection ended")
            if self._members.get(name) is member:
                del self._members[name]

    def _name_for(self, request: JoinCluster) -> str:
        for name, member in self._members.items():
            if member.request.session == request.session:  # It noticed the disconnection first.
                member.end("was cut off, and has come back")
                return name
        if request.name not in self._members:
            return request.name
        if request.exact:
            host = self._members[request.name].host
            raise _refusal(f"{request.name} has joined already, from {host}. Choose another --name")
        numbered = (f"{request.name}-{number}" for number in count(2))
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
        member = self._members.get(message.revoked_machine)
        if ephemeral := member and self._ephemeral.pop(member.credential, None):
            ephemeral.revoked = True
        if self.read_invites():
            await self._system.processes.broadcast_members()
        credentials = {name: member.credential for name, member in self._members.items()}
        return MembershipStatus(
            address=self._system.address, credentials=credentials, revoked=bool(ephemeral)
        )

    def read_invites(self) -> bool:
        """Accept only the keys of current invites. Return whether the set of keys changed."""
        bus = self._system.bus
        assert bus.credential
        admitted = {bus.credential.public, *invites.issued().values(), *self._ephemeral}
        if changed := admitted != bus.router.admitted:
            bus.admit(admitted)
            for member in self._members.values():
                if member.credential not in admitted:
                    member.end("was shut out: its invite was revoked")
        return changed

    async def poll_invites(self) -> None:
        while True:
            await trio.sleep(_POLL_INTERVAL)
            with suppress(OSError, ValueError):
                await self.refresh(Refresh())


async def _probe(member: Member) -> None:
    try:
        await member.ask(Probe())
    except (Undelivered, LinkLost) as error:
        hint = "open its firewall, or name another of its interfaces with --listen"
        raise _refusal(f"the supervisor cannot reach {member.name} ({error}): {hint}") from None


async def _welcome(member: Member, nodes: list[Node]) -> None:
    with suppress(CallboardError):  # The machine is lost, and `JoinCluster` will report that.
        await member.ask(Welcome(name=member.name, nodes=[node.name for node in nodes]))


def _refusal(reason: str) -> ClusterError:
    log.warning("refused a node: %s", reason)
    return ClusterError(f"The supervisor refused this node: {reason}.")


def _sender_key() -> str:
    """Return the public key with which the sender of the current request authenticated."""
    delivery = waiting.get()
    assert isinstance(delivery, Delivery)
    return delivery.link.credential
