"""`callboard node join`: the process that keeps one machine's nodes for a supervisor.

It runs no plugin code, so it answers however busy the nodes are. Its nodes live no longer than
its membership: when that ends for any reason they are killed, and then it tries to join again.
"""

import math
import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import trio

from callboard_actors.core import Node, System, SystemActor, handler
from callboard_actors.core.bootstrap import raise_descriptor_limit
from callboard_actors.core.imports import MainScript
from callboard_actors.core.nodes.forkserver_client import ForkServerClient, Network
from callboard_bus import CallboardError, Link, LinkLost, Message, background
from callboard_bus.frames import OTHER_VERSION, SocketLink
from callboard_bus.keys import KeyPair
from callboard_bus.router import NOT_ADMITTED, WRONG_KEY

from .file_client import FileCache
from .invites import Invite, check_name, parse_url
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
    Probe,
    WaitForExit,
    Welcome,
)

GRACE = 300.0
DRAIN_AHEAD = 30.0
"""How long before `until` a machine starts to drain."""

_DRAIN_PATIENCE = 25.0
_RETRY = 0.5
_NODE_SYSTEM = "callboard.cluster.file_client:JoinedSystem"


class Unreachable(CallboardError):
    """No supervisor was to be had for as long as a machine waits."""


@dataclass(frozen=True)
class JoinOptions:
    """What a machine offers, and for how long."""

    file: Path
    name: str = ""
    labels: tuple[str, ...] = ()
    workspace: Path = Path()
    nodes: int = 1
    listen: str = ""
    """By default, the interface through which the supervisor is reached."""
    grace: float = GRACE
    until: float = math.inf
    """A Unix time."""
    stdout: int | None = None


class JoinSession:
    """Joins, and joins again. `joined` hears of each welcome, and `say` of each setback."""

    def __init__(
        self, terms: JoinOptions, joined: Callable[[Welcome], None], say: Callable[[str], None]
    ) -> None:
        for label in terms.labels:
            check_name(label, "a label")
        if not terms.workspace.is_dir():
            raise ClusterError(f"The workspace {terms.workspace} is not a folder. Make it first.")
        self._terms, self._joined, self._say = terms, joined, say
        self._name = check_name(terms.name, "a machine's name") if terms.name else _host_name()
        self._interface = parse_url(terms.listen) if terms.listen else None
        self._token = secrets.token_hex(8)
        self._link: Link | None = None
        """To the supervisor, while this machine is a member."""
        self._lives = 0
        self._leaving = trio.Event()

    def leave(self) -> None:
        """Have `run` drain the machine and return."""
        self._leaving.set()

    async def run(self) -> None:
        """Returns once the machine has drained.

        Raises `ClusterError` if it is refused, and `Unreachable` once the grace period is over.
        """
        raise_descriptor_limit()
        with trio.CancelScope() as scope:
            async with background(partial(self._drain_when_due, scope)):
                await self._stay()

    async def _drain_when_due(self, staying: trio.CancelScope) -> None:
        with trio.move_on_after(max(0, self._terms.until - DRAIN_AHEAD - time.time())):
            await self._leaving.wait()
        if self._link:
            with suppress(CallboardError), trio.move_on_after(_DRAIN_PATIENCE):
                await self._link.ask(REGISTRAR, Leave(name=self._name))
        staying.cancel()

    async def _stay(self) -> None:
        grace, invite = self._terms.grace, Invite.read(self._terms.file)
        deadline, told = trio.current_time() + grace, False
        while True:
            lives = self._lives
            try:
                reason = await self._attend(invite)
            except ClusterError:
                raise
            except CallboardError as error:
                self._stop_if_refused(reason := str(error))
            if self._lives != lives:
                deadline, told = trio.current_time() + grace, False
            if trio.current_time() >= deadline:
                raise Unreachable(f"No supervisor for {grace:g} s. Last tried {reason}.")
            if not told:
                self._say(f"No supervisor ({reason}). Trying for {grace:g} s.")
                told = True
            await trio.sleep(_RETRY)
            with suppress(ClusterError):  # It may be being replaced.
                invite = Invite.read(self._terms.file)

    def _stop_if_refused(self, reason: str) -> None:
        # A supervisor that dies in mid-handshake looks like one that has another key.
        wrong_key = WRONG_KEY in reason and not self._lives
        if wrong_key or NOT_ADMITTED in reason:
            raise ClusterError(
                f"The invite in {self._terms.file} was revoked, or is for another supervisor "
                f"({reason}). Make a new one with `callboard node invite`."
            )
        if OTHER_VERSION in reason:
            raise ClusterError(f"The supervisor has another release ({reason}).")

    async def _attend(self, invite: Invite) -> str:
        """One life as a member. Gives, or raises, the reason for its end."""
        terms, system = self._terms, System(Node(name=KEEPER), [])
        async with system.online("", invite.address, KeyPair.generate(), invite.credential):
            system.bus.admit([invite.address.partition("#")[2]])
            link = system.bus.link(invite.address)
            await link.ask(REGISTRAR, Hello(release=version("callboard")))
            host, port = self._interface or (_interface_towards(link), 0)
            try:
                address = system.bus.listen(f"tcp://{host}:{port}")
            except CallboardError as error:
                raise ClusterError(f"{error}. Give --listen an address of this machine.") from None
            offer = JoinCluster(
                name=self._name,
                exact=bool(terms.name),
                keeper=self._token,
                address=address,
                host=socket.gethostname(),
                labels=terms.labels,
                workspace=os.path.abspath(terms.workspace),
                nodes=terms.nodes,
            )
            forks = ForkServerClient(_NODE_SYSTEM, terms.stdout, Network(host, invite.credential))
            with closing(forks), closing(FileCache(partial(_ask_depot, link))) as mirror:
                system.local_node.install(
                    KEEPER, NodeAgent(forks, mirror, partial(self._welcome, link))
                )
                try:
                    async with background(forks.run):  # It must end before its pipe is closed.
                        reason: str = await link.ask(REGISTRAR, offer)
                except LinkLost:
                    return link.lost or "it has closed"
                finally:
                    self._link = None
        return reason

    def _welcome(self, link: Link, welcome: Welcome) -> None:
        self._link, self._name = link, welcome.name
        self._lives += 1
        self._joined(welcome)


class NodeAgent(SystemActor):
    """The fork server of this machine, as the supervisor asks it."""

    concurrency = math.inf

    def __init__(
        self, forks: ForkServerClient, mirror: FileCache, welcomed: Callable[[Welcome], None]
    ) -> None:
        self._forks, self._mirror, self._welcomed = forks, mirror, welcomed

    @handler
    async def probe(self, message: Probe) -> None:
        self._forks.boot()

    @handler
    async def welcome(self, message: Welcome) -> None:
        self._welcomed(message)

    @handler
    async def fork(self, message: Fork) -> int:
        program = message.program
        folder = await trio.to_thread.run_sync(self._mirror.snapshot, program.checksum)
        script = MainScript(program.script and str(folder / program.script), program.package)
        orders = message.orders.model_copy(update={"script": script, "path": [str(folder)]})
        return await self._forks.fork(self._forks.complete(orders))

    @handler
    async def wait(self, message: WaitForExit) -> int:
        return await self._forks.wait(message.serial)

    @handler
    async def kill(self, message: Kill) -> None:
        await self._forks.kill(message.serial)


def _ask_depot(link: Link, message: Message[Any]) -> Any:
    return trio.from_thread.run(link.ask, DEPOT, message)


def _host_name() -> str:
    return socket.gethostname().partition(".")[0] or "machine"


def _interface_towards(link: Link) -> str:
    """The address of this machine by which it reached the other end. Nothing is sent."""
    assert isinstance(link, SocketLink)
    if link.lost:
        raise Unreachable(link.lost)
    [endpoint] = link.candidates
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(parse_url(endpoint))
        host: str = probe.getsockname()[0]
    return host
