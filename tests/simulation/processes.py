"""Simulated processes, each a trio task that runs a real `System`."""

import signal
from contextvars import Context, ContextVar
from itertools import count

import trio

from callboard import Runtime
from callboard.supervisor.open_journals import JournalRegistry
from callboard_actors.core import Node, System
from callboard_actors.core.bootstrap import supervising
from callboard_actors.core.nodes.main import serve_supervisor
from tests.simulation.disk import Disk
from tests.simulation.network import Network, SimulatedTransport

current_process = ContextVar("current_process")


class Process:
    """Killing one cuts it off from the network and the disk, and then unwinds its tasks."""

    def __init__(self, world, name, parent=None):
        self.world, self.name, self.parent, self.pid = world, name, parent, next(world.pids)
        self.dead = False
        self.was_cut = False
        """Whether one of its connections has ever broken."""
        self.files, self.transport, self.system = [], None, None
        self.scope, self.exited = trio.CancelScope(), trio.Event()
        world.processes.append(self)

    def start(self, main, *arguments):
        async def run():
            current_process.set(self)
            with self.scope:
                try:
                    await main(*arguments)
                except Exception:
                    if not self.dead:
                        raise
            self.kill()

        Context().run(self.world.nursery.start_soon, run)

    def new_system(self, node, nodes):
        def open_transport(owner, keys, credential):
            self.transport = SimulatedTransport(self.world.network, owner)
            if self.dead:
                self.transport.close()
            return self.transport

        self.system = System(node, nodes)
        self.system.transport = open_transport
        return self.system

    def kill(self):
        if self.dead:
            return
        self.dead = True
        for child in [each for each in self.world.processes if each.parent is self]:
            child.kill()  # The fork server does this.
        for files in self.files:
            files.close()
        if self.transport:
            self.transport.close()
        self.scope.cancel()
        self.exited.set()


class SupervisorProcess(Process):
    """A program that has opened a runtime."""

    def __init__(self, world):
        super().__init__(world, "main")
        self.ready = trio.Event()
        self.start(self._main)

    async def _main(self):
        workers = [Node(name=f"worker-{number}") for number in (1, 2)]
        system = self.new_system(Node(name="main"), workers)
        async with system.online(f"ipc://{self.pid}"), supervising(system, Machine(self)):
            system.control_address = system.address
            system.attached(JournalRegistry).open_files = lambda id: self.world.disk.open(id, self)
            self.runtime = system.attached(Runtime)
            await self.world.prepare(system)
            async with trio.open_nursery() as self.nursery:
                self._context = trio.lowlevel.current_task().context
                self.ready.set()
                await trio.sleep_forever()

    async def run(self, action, *arguments):
        """Run `action(runtime, ...)` in this process. Return None if the process dies first."""
        results, ended = [None], trio.Event()

        async def run():
            try:
                results[0] = await action(self.runtime, *arguments)
            finally:
                ended.set()

        while not (self.ready.is_set() or self.dead):
            await trio.sleep(0.001)
        if not self.dead:
            self._context.run(self.nursery.start_soon, run)
            await ended.wait()
        return None if self.dead else results[0]


class Machine:
    """Runs the nodes of one supervisor, as its fork server would."""

    host = "simulated"

    def __init__(self, supervisor):
        self._supervisor, self._nodes = supervisor, {}

    def complete(self, config):
        return config

    async def fork(self, config):
        supervisor = self._supervisor
        process = Process(supervisor.world, config.node.name, supervisor)
        self._nodes[config.serial] = process
        if supervisor.dead:
            process.kill()
        process.start(_run_node, process, config)
        return process.pid

    async def kill(self, serial):
        if process := self._nodes.get(serial):
            process.kill()

    async def wait(self, serial):
        await self._nodes[serial].exited.wait()
        await trio.sleep(self._supervisor.world.network.delay())
        return -signal.SIGKILL


async def _run_node(process, config):
    await trio.sleep(0.01 * process.world.random.random())
    system = process.new_system(config.node, config.nodes)
    async with system.online(f"ipc://{process.pid}", config.supervisor):
        await serve_supervisor(system, config, process.kill)


class World:
    """All the processes of one simulation, with their network and their disk."""

    def __init__(self, random, nursery, prepare):
        self.random, self.nursery, self.prepare = random, nursery, prepare
        self.network, self.disk = Network(random), Disk(random)
        self.processes, self.pids = [], count(1)

    def living(self, prefix=""):
        return [each for each in self.processes if not each.dead and each.name.startswith(prefix)]

    def supervisor(self):
        """Return the oldest living supervisor, starting one if there is none."""
        return next(iter(self.living("main")), None) or SupervisorProcess(self)
