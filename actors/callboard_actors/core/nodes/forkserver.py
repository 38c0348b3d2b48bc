"""The fork server: the process that forks nodes, and kills them when the supervisor exits.

It imports only the core, and has no user code, threads or ZeroMQ context, so forking it is safe and
fast. It notices that its pipe has closed even if the supervisor was killed with SIGKILL. It also
kills every process that a dead node started.

The messages on the pipe are msgpack lists:

    in:   [serial, config] to fork, [serial, None] to kill
    out:  [serial, pid, None] once forked, [serial, pid, exit code] once dead and reaped
"""

import gc
import os
import select
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

import msgpack

from callboard_bus import Message
from callboard_bus.codec import decode
from callboard_bus.messages import reply_adapter

from .. import messages
from ..actor import handlers_of
from ..imports import find
from ..local_node import NodeController
from .main import NodeConfig, run_node
from .reaper import node_tag, reap


class ForkServer:
    """Serves fork and kill requests from one pipe, and reports each node's exit on it."""

    def __init__(self, pipe: socket.socket, folder: str, supervisor: int) -> None:
        self._pipe, self._folder, self._supervisor = pipe, folder, supervisor
        self._serials: dict[int, int] = {}
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)

    def serve(self) -> None:
        signal.set_wakeup_fd(self._wakeup.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        try:
            with suppress(ConnectionError):
                self._serve_requests()
        finally:
            for pid in self._serials:
                os.kill(pid, signal.SIGKILL)
            reap({pid: node_tag(self._folder, serial) for pid, serial in self._serials.items()})
            for pid in self._serials:
                os.waitpid(pid, 0)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _serve_requests(self) -> None:
        requests = msgpack.Unpacker()
        # The pipe stays open after the supervisor dies if a process that it forked still has it.
        while os.getppid() == self._supervisor:
            ready = select.select([self._pipe, self._signals], [], [], 1)[0]
            if self._signals in ready:
                self._signals.recv(4096)
                self._reap_dead_nodes()
            elif ready:
                if not (data := self._pipe.recv(2**16)):
                    return
                requests.feed(data)
                for serial, config in requests:
                    if config:
                        self._fork(serial, config)
                    else:
                        self._kill(serial)

    def _fork(self, serial: int, packed: bytes) -> None:
        config = decode(NodeConfig, packed)
        if (pid := os.fork()) == 0:
            self._become_node(config)
        self._serials[pid] = serial
        self._pipe.sendall(msgpack.packb([serial, pid, None]))

    def _become_node(self, config: NodeConfig) -> NoReturn:
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self._pipe, self._signals, self._wakeup):
                inherited.close()
            gc.enable()
            run_node(config, node_tag(self._folder, config.serial))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _kill(self, serial: int) -> None:
        for pid in (pid for pid, known in self._serials.items() if known == serial):
            os.kill(pid, signal.SIGKILL)

    def _reap_dead_nodes(self) -> None:
        while self._serials and (death := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = death
            serial = self._serials.pop(pid)
            reap({pid: node_tag(self._folder, serial)})
            with suppress(FileNotFoundError):
                os.unlink(f"{self._folder}/{serial}")
            self._pipe.sendall(msgpack.packb([serial, pid, os.waitstatus_to_exitcode(status)]))


def main() -> None:
    descriptor, folder, system, supervisor = sys.argv[1:]
    if find(system).ignores_sigterm:
        signal.signal(signal.SIGTERM, lambda *_: None)
    # Build the validators that every node needs at start-up, so that each fork inherits them.
    needed: list[type[Message[object]]] = [messages.NodeReady, messages.StartCell]  # type: ignore[list-item]
    for cls in needed:
        cls.model_rebuild()
        reply_adapter(cls)
    handlers_of(NodeController)
    gc.freeze()
    ForkServer(socket.socket(fileno=int(descriptor)), folder, int(supervisor)).serve()
    os._exit(0)
