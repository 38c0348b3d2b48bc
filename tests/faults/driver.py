"""A supervisor that runs the one task of its home, starting or resuming it, and kills as told.

It prints the result, and writes to `trail` each named point that it reaches and each kill.
"""

import json
import os
import resource
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil
import trio

import callboard
from callboard.client.task import result_event
from callboard.sdk import Flow
from callboard.supervisor import failpoints
from tests.faults.support import MARKETPLACE
from tests.support import alive


@dataclass
class Orders:
    flow: str
    task: Any = ""
    options: dict = field(default_factory=dict)
    kills: list = field(default_factory=list)
    """Each is `[victim, point, count, delay]`: that many times after the last kill was set off."""
    file_size: int = 0
    """The size past which this process cannot write a file."""


class Killer:
    def __init__(self, kills):
        self._kills, self._count = kills, 0
        self._trail = os.open("trail", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._nodes = []
        self._killed = set()

    def record(self, *words):
        os.write(self._trail, " ".join(words).encode() + b"\n")

    def observe(self, point, intent):
        self.record(point, intent.kind, intent.id)
        if not self._kills or point != self._kills[0][1]:
            return
        victim, _, count, delay = self._kills[0]
        self._count += 1
        if self._count >= count and (pid := self._find(victim)):
            del self._kills[0]
            self._count = 0
            self._killed.add(pid)
            self.record("aimed", victim)
            if delay:
                threading.Timer(delay, self._kill, (pid, victim, "at_random")).start()
            else:
                self._kill(pid, victim, point)

    def _find(self, victim):
        if victim == "supervisor":
            return os.getpid()
        pids = [node.pid for node in self._nodes if node.name == victim]
        if victim == "forks":
            pids = [child.pid for child in psutil.Process().children()]
        return next((pid for pid in pids if pid and pid not in self._killed and alive(pid)), None)

    def _kill(self, pid, victim, moment):
        if alive(pid):
            self.record("killed", victim, moment)
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    async def follow(self, runtime):
        while self._kills:
            self._nodes = (await runtime.ps()).nodes
            await trio.sleep(0.01)


async def main(orders):
    killer = Killer(orders.kills)
    failpoints.observers.append(killer.observe)
    async with callboard.open_runtime(2, marketplaces=[MARKETPLACE], stdout=2) as runtime:
        if orders.file_size:
            resource.setrlimit(resource.RLIMIT_FSIZE, (orders.file_size, orders.file_size))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(killer.follow, runtime)
            if known := await runtime.tasks():
                task = await runtime.resume(known[0].id)
            else:
                flow = Flow(orders.flow, **orders.options)
                task = await runtime.start(orders.task, agent="chaos", flow=flow)
            result = await task.wait(on_question=lambda question: "yes")
            nursery.cancel_scope.cancel()
    print(json.dumps(result_event(result)), flush=True)


if __name__ == "__main__":
    try:
        trio.run(main, Orders(**json.loads(sys.argv[1])))
    except* KeyboardInterrupt:
        os._exit(130)
