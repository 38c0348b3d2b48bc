"""The client of the fork server, used by the supervisor and by each joined machine."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import msgpack
import trio

from callboard_bus.addresses import make_socket_folder
from callboard_bus.codec import encode
from callboard_bus.keys import KeyPair

from ..imports import main_script
from ..messages import Gone
from .main import NodeConfig
from .reaper import node_tag, reap

_BOOT = "import gc; gc.disable(); from callboard_actors.core.nodes.forkserver import main; main()"


class Network(NamedTuple):
    """The network settings for the nodes of one machine in a system that spans several."""

    host: str
    """The interface that the nodes listen on."""
    credential: KeyPair
    port: int = 0
    """The supervisor's port. The operating system chooses the ports of other nodes."""
    shortcuts: bool = True
    """Whether the nodes of this machine reach each other over ipc instead of tcp."""


class Machine(Protocol):
    """A place where node processes run.

    Only `complete` raises. The other methods report a node that cannot start as one that has died.
    """

    @property
    def host(self) -> str: ...
    def complete(self, config: NodeConfig) -> NodeConfig: ...
    async def fork(self, config: NodeConfig) -> int: ...
    async def kill(self, serial: int) -> None: ...
    async def wait(self, serial: int) -> int: ...


@dataclass
class _Fork:
    """The state of one forked node, as the fork server has reported it."""

    pid: int = 0
    code: int = -signal.SIGKILL
    forked: trio.Event = field(default_factory=trio.Event)
    dead: trio.Event = field(default_factory=trio.Event)


class ForkServerClient:
    """The local `Machine`, which starts nodes through a fork server.

    If the fork server is killed, its nodes are killed too, and the next fork starts a new server.
    """

    def __init__(self, system: str, stdout: int | None, network: Network | None = None) -> None:
        self.folder = str(make_socket_folder())
        self.host = socket.gethostname()
        self._network = network
        self._system, self._stdout = system, stdout
        self._server: subprocess.Popen[bytes] | None = None
        self._forks: dict[int, _Fork] = {}
        self._sending = trio.Lock()
        self._booted = trio.Event()

    def boot(self) -> None:
        """Start the fork server without waiting for it, so that its imports run in parallel."""
        if self._server is not None:
            return
        ours, theirs = socket.socketpair()
        arguments = [str(theirs.fileno()), self.folder, self._system, str(os.getpid())]
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _BOOT, *arguments],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=self._stdout,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._pipe = trio.SocketStream(trio.socket.from_stdlib_socket(ours))
        self._booted.set()

    def complete(self, config: NodeConfig) -> NodeConfig:
        """Add this process's current settings. Raises `Gone` if the node cannot start."""
        node, network = config.node, self._network
        try:
            cwd, path = os.path.abspath(node.cwd), [os.path.abspath(entry) for entry in sys.path]
        except FileNotFoundError:
            raise Gone(
                f"The node {node.name} cannot start in a deleted folder. Change to a folder that "
                "exists."
            ) from None
        if not os.path.isdir(cwd):
            raise Gone(
                f"The node {node.name} cannot work in {cwd}, because there is no such folder. "
                "Create it, or correct the node's `cwd`."
            )
        local = f"ipc://{self.folder}/{config.serial}"
        local_settings = {
            "system": self._system,
            "listen": f"tcp://{network.host}:0" if network else local,
            "folder": self.folder if network and network.shortcuts else "",
            "credential": network and network.credential,
            "cwd": cwd,
            "environment": dict(os.environ),
            "path": path + config.path,
            "argv": sys.argv,
            "script": config.script or main_script(),
        }
        return config.model_copy(update=local_settings)

    async def fork(self, config: NodeConfig) -> int:
        self.boot()
        fork = self._forks[config.serial] = _Fork()
        await self._send(config.serial, encode(config))
        await fork.forked.wait()
        return fork.pid

    async def kill(self, serial: int) -> None:
        await self._send(serial, None)

    async def wait(self, serial: int) -> int:
        """Return the node's exit code once it and all the processes that it started are dead."""
        await self._forks[serial].dead.wait()
        return self._forks.pop(serial).code

    async def _send(self, serial: int, config: bytes | None) -> None:
        pipe = self._pipe  # A replacement server must not receive a request for this one.
        async with self._sending:
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                await pipe.send_all(msgpack.packb([serial, config]))

    async def run(self) -> None:
        while True:
            await self._booted.wait()
            reports = msgpack.Unpacker()
            with suppress(trio.BrokenResourceError):
                async for data in self._pipe:
                    reports.feed(data)
                    for serial, pid, code in reports:
                        fork = self._forks[serial]
                        fork.pid = pid
                        fork.forked.set()
                        if code is not None:
                            fork.code = code
                            fork.dead.set()
            self._end_server()

    def _end_server(self) -> None:
        server, self._server, self._booted = self._server, None, trio.Event()
        if server is None:
            return
        with suppress(OSError):  # Closing is not enough if this process has forked.
            self._pipe.socket.shutdown(socket.SHUT_RDWR)
        self._pipe.socket.close()
        if not self._forks:  # Otherwise it may have forked a node and not reported it yet.
            server.kill()  # It may still be importing, and has nothing to clean up.
        if server.wait() != 0:
            living = {s: f.pid for s, f in self._forks.items() if f.pid and not f.dead.is_set()}
            reap({pid: node_tag(self.folder, serial) for serial, pid in living.items()})
        for fork in self._forks.values():
            fork.forked.set()
            fork.dead.set()

    def close(self) -> None:
        """Kill every node and all the processes that they started, and wait for that."""
        self._end_server()
        shutil.rmtree(self.folder, ignore_errors=True)
