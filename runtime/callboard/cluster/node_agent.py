"""The process that `callboard node join` runs. It manages one machine's nodes for a supervisor.

It runs no plugin code, so it responds even when the nodes are busy. When its membership ends for
any reason, it kills its nodes and then tries to join again.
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
    FILE_SERVER,
    MEMBERSHIP,
    NODE_AGENT,
    ClusterError,
    ForkNode,
    Hello,
    JoinCluster,
    KillNode,
    Leave,
    Probe,
    WaitForExit,
    Welcome,
)

GRACE = 300.0
DRAIN_AHEAD = 30.0
"""How many seconds before `JoinOptions.until` a machine starts to drain."""

_DRAIN_TIMEOUT = 25.0
_RETRY_DELAY = 0.5
_NODE_SYSTEM = "callboard.cluster.file_client:JoinedSystem"


class Unreachable(CallboardError):
    """No supervisor could be reached within the grace period."""


@dataclass(frozen=True)
class JoinOptions:
    """The options of `callboard node join`."""

    file: Path
    name: str = ""
    labels: tuple[str, ...] = ()
    workspace: Path = Path()
    nodes: int = 1
    listen: str = ""
    """The address to listen on. The default is the interface that reaches the supervisor."""
    grace: float = GRACE
    until: float = math.inf
    """The Unix time by which the machine must have left."""
    stdout: int | None = None


class JoinSession:
    """Joins a supervisor, and joins again after each disconnection.

    `joined` is called after each successful join, and `warn` when the supervisor is unreachable.
    """

    def __init__(
        self, options: JoinOptions, joined: Callable[[Welcome], None], warn: Callable[[str], None]
    ) -> None:
        for label in options.labels:
            check_name(label, "a label")
        if not options.workspace.is_dir():
            raise ClusterError(f"The workspace {options.workspace} is not a folder. Make it first.")
        self._options, self._joined, self._warn = options, joined, warn
        self._name = check_name(options.name, "a machine's name") if options.name else _host_name()
        self._interface = parse_url(options.listen) if options.listen else None
        self._token = secrets.token_hex(8)
        self._link: Link | None = None
        """The link to the supervisor, while this machine is a member."""
        self._join_count = 0
        self._leaving = trio.Event()

    def leave(self) -> None:
        """Make `run` drain the machine and return."""
        self._leaving.set()

    async def run(self) -> None:
        """Stay joined until the machine has drained.

        Raises `ClusterError` if the machine is refused, and `Unreachable` after the grace period.
        """
        raise_descriptor_limit()
        with trio.CancelScope() as scope:
            async with background(partial(self._drain_when_due, scope)):
                await self._stay_joined()

    async def _drain_when_due(self, scope: trio.CancelScope) -> None:
        with trio.move_on_after(max(0, self._options.until - DRAIN_AHEAD - time.time())):
            await self._leaving.wait()
        if self._link:
            with suppress(CallboardError), trio.move_on_after(_DRAIN_TIMEOUT):
                await self._link.ask(MEMBERSHIP, Leave(name=self._name))
        scope.cancel()

    async def _stay_joined(self) -> None:
        grace, invite = self._options.grace, Invite.read(self._options.file)
        deadline, warned = trio.current_time() + grace, False
        while True:
            join_count = self._join_count
            try:
                reason = await self._join_once(invite)
            except ClusterError:
                raise
            except CallboardError as error:
                self._raise_if_refused(reason := str(error))
            if self._join_count != join_count:
                deadline, warned = trio.current_time() + grace, False
            if trio.current_time() >= deadline:
                raise Unreachable(
                    f"No supervisor answered for {grace:g} s. The last attempt failed with: "
                    f"{reason}. Check that the supervisor is running, and that no firewall "
                    "blocks its port."
                )
            if not warned:
                self._warn(f"No supervisor answers ({reason}). Retrying for {grace:g} s.")
                warned = True
            await trio.sleep(_RETRY_DELAY)
            with suppress(ClusterError):  # The user may be replacing the file.
                invite = Invite.read(self._options.file)

    def _raise_if_refused(self, reason: str) -> None:
        # A supervisor that dies in mid-handshake looks like one that has another key.
        wrong_key = WRONG_KEY in reason and not self._join_count
        if wrong_key or NOT_ADMITTED in reason:
            raise ClusterError(
                f"The invite in {self._options.file} was revoked, or is for another supervisor "
                f"({reason}). Make a new one with `callboard node invite`."
            )
        if OTHER_VERSION in reason:
            raise ClusterError(f"The supervisor runs another release of Callboard ({reason}).")

    async def _join_once(self, invite: Invite) -> str:
        """Join, and wait until the membership ends. Return or raise the reason."""
        options, system = self._options, System(Node(name=NODE_AGENT), [])
        async with system.online("", invite.address, KeyPair.generate(), invite.credential):
            system.bus.admit([invite.address.partition("#")[2]])
            link = system.bus.link(invite.address)
            await link.ask(MEMBERSHIP, Hello(release=version("callboard")))
            host, port = self._interface or (_interface_towards(link), 0)
            try:
                address = system.bus.listen(f"tcp://{host}:{port}")
            except CallboardError as error:
                raise ClusterError(f"{error}. Give --listen an address of this machine.") from None
            request = JoinCluster(
                name=self._name,
                exact=bool(options.name),
                session=self._token,
                address=address,
                host=socket.gethostname(),
                labels=options.labels,
                workspace=os.path.abspath(options.workspace),
                nodes=options.nodes,
            )
            forks = ForkServerClient(_NODE_SYSTEM, options.stdout, Network(host, invite.credential))
            with closing(forks), closing(FileCache(partial(_ask_file_server, link))) as cache:
                system.local_node.install(
                    NODE_AGENT, NodeAgent(forks, cache, partial(self._welcome, link))
                )
                try:
                    async with background(forks.run):  # It must end before its pipe is closed.
                        reason: str = await link.ask(MEMBERSHIP, request)
                except LinkLost:
                    return link.lost or "it has closed"
                finally:
                    self._link = None
        return reason

    def _welcome(self, link: Link, welcome: Welcome) -> None:
        self._link, self._name = link, welcome.name
        self._join_count += 1
        self._joined(welcome)


class NodeAgent(SystemActor):
    """The actor through which the supervisor uses this machine's fork server."""

    concurrency = math.inf

    def __init__(
        self, forks: ForkServerClient, cache: FileCache, on_welcome: Callable[[Welcome], None]
    ) -> None:
        self._forks, self._cache, self._on_welcome = forks, cache, on_welcome

    @handler
    async def probe(self, message: Probe) -> None:
        self._forks.boot()

    @handler
    async def welcome(self, message: Welcome) -> None:
        self._on_welcome(message)

    @handler
    async def fork(self, message: ForkNode) -> int:
        program = message.program
        folder = await trio.to_thread.run_sync(self._cache.snapshot, program.checksum)
        script = MainScript(program.script and str(folder / program.script), program.package)
        config = message.config.model_copy(update={"script": script, "path": [str(folder)]})
        return await self._forks.fork(self._forks.complete(config))

    @handler
    async def wait(self, message: WaitForExit) -> int:
        return await self._forks.wait(message.serial)

    @handler
    async def kill(self, message: KillNode) -> None:
        await self._forks.kill(message.serial)


def _ask_file_server(link: Link, message: Message[Any]) -> Any:
    return trio.from_thread.run(link.ask, FILE_SERVER, message)


def _host_name() -> str:
    return socket.gethostname().partition(".")[0] or "machine"


def _interface_towards(link: Link) -> str:
    """Return this machine's address on the route of `link`. No packet is sent."""
    assert isinstance(link, SocketLink)
    if link.lost:
        raise Unreachable(link.lost)
    [endpoint] = link.candidates
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(parse_url(endpoint))
        host: str = probe.getsockname()[0]
    return host
