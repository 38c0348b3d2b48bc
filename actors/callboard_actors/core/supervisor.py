"""The supervisor: the actor that knows where all the others are, and answers for them.

What becomes of an actor is decided in `lifecycles`, and what becomes of a node in `processes`.
"""

import math

from .actor import SystemActor, handler
from .lifecycles import Lifecycles
from .policy import Supervision
from .processes import Processes
from .protocol import (
    SUPERVISOR,
    ActorInfo,
    Census,
    Exited,
    Follow,
    Gone,
    Join,
    Locate,
    Lookup,
    NameTaken,
    NodeOf,
    Postmortem,
    Renew,
    Retire,
    Roster,
    Spawn,
    StopNode,
    Terminate,
)
from .system import System
from .tree import Child, Tree


class Supervisor(SystemActor):
    kind = "supervisor"
    concurrency = math.inf

    def __init__(self, system: System, processes: Processes, rules: Supervision | None) -> None:
        self._system, self._processes = system, processes
        self._tree = Tree(rules)
        self._lifecycles = Lifecycles(system, processes, self._tree)

    # Names

    @handler
    async def create(self, spec: Spawn) -> list[str]:
        if known := self._tree.names.get(spec.name):
            if not spec.shared:
                raise NameTaken(f"there is an actor called {spec.name} already")
            return await self._whereabouts(known)
        return await self._whereabouts(await self._lifecycles.spawn(spec))

    @handler
    async def lookup(self, message: Lookup) -> list[str]:
        if message.name not in self._tree.names:
            raise Gone(f"there is no actor called {message.name}")
        return await self._whereabouts(self._tree.names[message.name])

    @handler
    async def locate(self, message: Locate) -> str:
        child = self._tree.living(message.id)
        if child.state == "running" and child.process and child.process.address == message.stale:
            await self._processes.postmortem(message.stale)  # The asker may know more than we do.
        return (await self._whereabouts(child))[1]

    @handler
    async def node_of(self, message: NodeOf) -> str:
        return child.node_name if (child := self._tree.actors.get(message.id)) else ""

    async def _whereabouts(self, child: Child) -> list[str]:
        await child.wait_while_down()
        process = self._tree.living(child.id).process
        assert process is not None
        return [child.id, process.address]

    # Lives

    @handler
    async def exited(self, report: Exited) -> None:
        if child := self._tree.actors.get(report.id):
            if child.incarnation == report.incarnation:  # It may overtake the reply to its Start.
                await child.wait_while_down()
            if child.incarnation == report.incarnation:
                self._lifecycles.exited(child, report.reason, report.traceback, report.last_message)

    @handler
    async def restart(self, message: Renew) -> None:
        if (child := self._tree.actors.get(message.id)) and child.state == "running":
            await self._lifecycles.restart([child], "it was asked to", 0).wait()

    @handler
    async def terminate(self, message: Terminate) -> None:
        if child := self._tree.actors.get(message.id):
            await self._lifecycles.remove(child, "it was stopped").wait()

    # Nodes

    @handler
    async def join(self, message: Join) -> None:
        self._processes.joined(message.serial, message.address)

    @handler
    async def follow(self, message: Follow) -> None:
        await self._processes.follow(message.topic, message.address, message.following)

    @handler
    async def retire(self, message: Retire) -> None:
        self._processes.retire(message.address, message.reason)

    @handler
    async def postmortem(self, message: Postmortem) -> str:
        return await self._processes.postmortem(message.address)

    @handler
    async def stop_node(self, message: StopNode) -> None:
        doomed = [child for child in self._tree.actors.values() if child.node_name == message.name]
        for stopped in [self._lifecycles.remove(child, "its node was stopped") for child in doomed]:
            await stopped.wait()
        await self._processes.stop(message.name)

    @handler
    async def census(self, message: Census) -> Roster:
        local = self._system.local.name
        nodes = [process.describe() for process in self._processes.current()]
        actors = [child.describe() for child in self._tree.actors.values()]
        itself = ActorInfo(name=SUPERVISOR, kind=self.kind, node=local, restarts=0)
        return Roster(nodes=nodes, actors=[itself, *actors])
