"""The process that forks nodes, and kills them and all they started when the supervisor goes.

It has imported the core and nothing else: no user code, no thread, no ZeroMQ context. So forking
it is safe and quick, and it still notices the end of its pipe after the supervisor got SIGKILL.

    in:   [serial, orders] to fork, [serial, None] to kill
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
from .reaper import mark, reap


class ForkServer:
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
                self._obey()
        finally:
            for pid in self._serials:
                os.kill(pid, signal.SIGKILL)
            reap({pid: mark(self._folder, serial) for pid, serial in self._serials.items()})
            for pid in self._serials:
                os.waitpid(pid, 0)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _obey(self) -> None:
        requests = msgpack.Unpacker()
        # The pipe does not end with the supervisor if that has forked a process of its own.
        while os.getppid() == self._supervisor:
            ready = select.select([self._pipe, self._signals], [], [], 1)[0]
            if self._signals in ready:
                self._signals.recv(4096)
                self._remove_from_tree()
            elif ready:
                if not (data := self._pipe.recv(2**16)):
                    return
                requests.feed(data)
                for serial, orders in requests:
                    self._fork(serial, orders) if orders else self._kill(serial)

    def _fork(self, serial: int, packed: bytes) -> None:
        orders = decode(NodeConfig, packed)
        if (pid := os.fork()) == 0:
            self._become_node(orders)
        self._serials[pid] = serial
        self._pipe.sendall(msgpack.packb([serial, pid, None]))

    def _become_node(self, orders: NodeConfig) -> NoReturn:
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self._pipe, self._signals, self._wakeup):
                inherited.close()
            gc.enable()
            run_node(orders, mark(self._folder, orders.serial))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _kill(self, serial: int) -> None:
        for pid in (pid for pid, known in self._serials.items() if known == serial):
            os.kill(pid, signal.SIGKILL)

    def _remove_from_tree(self) -> None:
        while self._serials and (death := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = death
            serial = self._serials.pop(pid)
            reap({pid: mark(self._folder, serial)})
            with suppress(FileNotFoundError):
                os.unlink(f"{self._folder}/{serial}")
            self._pipe.sendall(msgpack.packb([serial, pid, os.waitstatus_to_exitcode(status)]))


def main() -> None:
    descriptor, folder, system, supervisor = sys.argv[1:]
    if find(system).ignores_sigterm:
        signal.signal(signal.SIGTERM, lambda *_: None)
    # What every node needs at once is built here, so that each inherits it ready made.
    needed: list[type[Message[object]]] = [messages.NodeReady, messages.StartCell]  # type: ignore[list-item]
    for cls in needed:
        cls.model_rebuild()
        reply_adapter(cls)
    handlers_of(NodeController)
    gc.freeze()
    ForkServer(socket.socket(fileno=int(descriptor)), folder, int(supervisor)).serve()
    os._exit(0)
