"""The supervisor: the actor that knows where all the others are, and answers for them.

What becomes of an actor is decided in `lifecycles`, and what becomes of a node in `processes`.

Starting, restarting and stopping actors, for the supervisor.

Every decision changes the tree at once, without awaiting, and the asks that carry it out follow
in a task of their own. So a decision cannot be half made, nor undone by cancelling whoever asked
for it. Work that was overtaken by a later decision sees a newer `incarnation`, and gives up.
"""

import logging
import math
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import trio

from callboard_bus import CallboardError, LinkLost, RemoteError, Undelivered
from callboard_bus.requests import waiting

from ..actor import SystemActor, handler
from ..messages import (
    CRASHES,
    STOP_GRACE,
    SUPERVISOR,
    ActorInfo,
    CrashReport,
    DrainNode,
    Exited,
    ForgetService,
    GetExitReason,
    Gone,
    ListActors,
    Locate,
    Lookup,
    NameTaken,
    NodeOf,
    NodeReady,
    RestartActor,
    SetSubscribed,
    Spawn,
    StartCell,
    StopActor,
    StopCell,
    StopNode,
    SystemStatus,
)
from ..nodes.manager import NodeManager, NodeProcess
from ..system import System
from . import policy
from .policy import Supervision
from .tree import ActorTree, Child

log = logging.getLogger("callboard")

_REST = 5.0
"""How long callers of a service that failed to start fail at once, before it is tried again."""
_FIRST_STARTS = 3
"""How many nodes may die under an actor's first start before the spawn fails."""


class Supervisor(SystemActor):
    kind = "supervisor"
    concurrency = math.inf

    def __init__(self, system: System, processes: NodeManager, rules: Supervision | None) -> None:
        self._system, self._processes = system, processes
        self._tree = ActorTree(rules)
        self._lifecycles = Lifecycles(system, processes, self._tree)

    # Names

    @handler
    async def create(self, spec: Spawn) -> list[str]:
        if known := self._tree.names.get(spec.name):
            if not spec.shared:
                raise NameTaken(f"there is an actor called {spec.name} already")
            return await self._locate(known)
        return await self._locate(await self._lifecycles.spawn(spec))

    @handler
    async def lookup(self, message: Lookup) -> list[str]:
        if message.name not in self._tree.names:
            raise Gone(f"there is no actor called {message.name}")
        return await self._locate(self._tree.names[message.name])

    @handler
    async def locate(self, message: Locate) -> str:
        child = self._tree.living(message.id)
        if child.state == "running" and child.process and child.process.address == message.stale:
            await self._processes.exit_reason_of(
                message.stale
            )  # The asker may know more than we do.
        return (await self._locate(child))[1]

    @handler
    async def node_of(self, message: NodeOf) -> str:
        return child.node_name if (child := self._tree.actors.get(message.id)) else ""

    async def _locate(self, child: Child) -> list[str]:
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
    async def restart(self, message: RestartActor) -> None:
        if (child := self._tree.actors.get(message.id)) and child.state == "running":
            await self._lifecycles.restart([child], "it was asked to", 0).wait()

    @handler
    async def terminate(self, message: StopActor) -> None:
        if child := self._tree.actors.get(message.id):
            await self._lifecycles.remove(child, "it was stopped").wait()

    # Nodes

    @handler
    async def join(self, message: NodeReady) -> None:
        self._processes.joined(message.serial, message.address)

    @handler
    async def follow(self, message: SetSubscribed) -> None:
        await self._processes.follow(message.topic, message.address, message.following)

    @handler
    async def retire(self, message: DrainNode) -> None:
        self._processes.retire(message.address, message.reason)

    @handler
    async def exit_reason_of(self, message: GetExitReason) -> str:
        return await self._processes.exit_reason_of(message.address)

    @handler
    async def stop_node(self, message: StopNode) -> None:
        doomed = [child for child in self._tree.actors.values() if child.node_name == message.name]
        for stopped in [self._lifecycles.remove(child, "its node was stopped") for child in doomed]:
            await stopped.wait()
        await self._processes.stop(message.name)

    @handler
    async def census(self, message: ListActors) -> SystemStatus:
        local = self._system.local.name
        nodes = [process.describe() for process in self._processes.current()]
        actors = [child.describe() for child in self._tree.actors.values()]
        itself = ActorInfo(name=SUPERVISOR, kind=self.kind, node=local, restarts=0)
        return SystemStatus(nodes=nodes, actors=[itself, *actors])


class Lifecycles:
    def __init__(self, system: System, processes: NodeManager, tree: ActorTree) -> None:
        self._system, self._processes, self._tree = system, processes, tree
        self._resting: dict[str, tuple[float, str]] = {}
        processes.on_loss, processes.on_leaving = self._node_lost, self._evacuate

    # Starting

    async def spawn(self, spec: Spawn) -> Child:
        """Take a new actor in and start it. A service starts in the background."""
        until, reason = self._resting.get(spec.name, (0, ""))
        if spec.shared and trio.current_time() < until:
            raise Gone(reason)
        spec.node = self._processes.declare(spec.node)
        child = self._tree.admit(spec)
        if spec.shared:  # Others may be waiting for it, so it starts whatever this asker does.
            self._later(self._first_start_of_service, child)
        else:
            await self._first_start(child)
        return child

    async def _first_start(self, child: Child) -> None:
        try:
            for attempts_left in reversed(range(_FIRST_STARTS)):
                try:
                    return await self._start(child)
                except Gone:
                    if not attempts_left or child.restart == "temporary":
                        raise
        except BaseException as error:
            reason = f"it failed to start: {error}"
            if child.shared and not self._is_stranded(child):
                self._resting[child.name] = trio.current_time() + _REST, f"{child.name}: {reason}"
            self.remove(child, reason)
            raise

    async def _first_start_of_service(self, child: Child) -> None:
        with suppress(CallboardError):
            await self._first_start(child)

    async def _start(self, child: Child) -> None:
        """Start the present incarnation. Once that is overtaken, its failure does not count."""
        incarnation = child.incarnation
        if child.placed and self._system.pool.has_lost(child.node):
            await self._stop(child, "it is moving")  # Those who wait in its mailbox must follow it.
            if child.incarnation != incarnation:
                return
        while not self._place(child):
            await self._system.pool.wait_for_change()
            if child.incarnation != incarnation:
                return
        try:
            process = await self._processes.running(child.node)
            if child.incarnation == incarnation:
                await self._start_on(process, child, incarnation)
        except CallboardError:
            if child.incarnation == incarnation:
                raise

    def _place(self, child: Child) -> bool:
        """See that the actor has a node. False if it must wait for one."""
        pool = self._system.pool
        if child.placement is None or (child.placed and not pool.has_lost(child.node)):
            return True
        self._unplace(child)
        if node := pool.choose(child.placement):
            child.node, child.placed = node, True
            pool.load[node.name] += 1
        return child.placed

    def _unplace(self, child: Child) -> None:
        if child.placed:
            child.placed = False
            self._system.pool.load[child.node.name] -= 1

    def _is_stranded(self, child: Child) -> bool:
        """Whether it is tied to a node whose machine has left."""
        return child.placement is None and child.node.machine not in self._processes.machines

    async def _start_on(self, process: NodeProcess, child: Child, incarnation: int) -> None:
        child.process = process
        process.actors[child] = None
        start = StartCell(
            id=child.id, incarnation=incarnation, cls=child.cls, arguments=child.arguments
        )
        try:
            kind = await process.ask(start)
        except (LinkLost, Undelivered) as error:
            raise Gone(await self._processes.exit_reason_of(process.address) or error) from None
        if child.incarnation == incarnation:
            child.kind = sys.intern(kind)
            child.become("running")
            if process.exit_reason:
                self.exited(child, process.exit_reason, counts=False)
            else:
                self._move_if_leaving(child)

    # Restarting

    def _node_lost(self, process: NodeProcess, retired: bool) -> None:
        for child in list(process.actors):
            if child.state == "running" and child.process is process:
                self.exited(child, process.exit_reason, counts=not retired)

    def _evacuate(self) -> None:
        for child in list(self._tree.actors.values()):
            self._move_if_leaving(child)

    def _move_if_leaving(self, child: Child) -> None:
        if child.placed and child.state == "running" and self._system.pool.has_lost(child.node):
            cause = f"the machine {child.node.machine} is leaving"
            if child.restart == "temporary":
                self.remove(child, cause)
            else:
                self.restart([child], cause, 0)

    def exited(
        self, child: Child, crash: str, trace: str = "", message: str = "", *, counts: bool = True
    ) -> None:
        """Decide what follows an exit, which was a normal one if `crash` is empty."""
        now, rules = trio.current_time(), child.rules
        recent = child.recent_restarts = policy.recent(rules, child.recent_restarts, now)
        wanted = policy.wants_restart(child.restart, bool(crash)) and not self._is_stranded(child)
        delay = policy.delay(rules, len(recent)) if counts else 0
        if crash:
            self._report(child, crash, trace, message, wanted and delay is not None)
        cause = crash or "it exited"
        if not wanted:
            self.remove(child, cause)
        elif delay is None:
            self._park(child, f"it was parked after {len(recent)} restarts: {cause}")
        else:
            child.recent_restarts += (now,) * counts
            self.restart(policy.affected(rules, self._tree.siblings(child), child), cause, delay)

    def _report(self, child: Child, reason: str, trace: str, message: str, again: bool) -> None:
        report = CrashReport(
            actor=child.name or child.id,
            node=child.node.name,
            reason=reason,
            traceback=trace,
            last_message=message,
            restarting=again,
        )
        self._system.topics.publish(CRASHES, report)
        if trace and CRASHES not in self._system.topics.followers:
            log.warning("%s crashed on %s:\n%s", report.actor, report.node, trace.rstrip())

    def _park(self, child: Child, reason: str) -> None:
        self.remove(child, reason)
        if child.shared:
            until = trio.current_time() + child.rules.window
            self._resting[child.name] = until, f"{child.name}: {reason}"
        if child.parent and child.parent.state == "running":
            self.exited(child.parent, f"its child {child.id} is gone: {reason}")

    def restart(self, group: list[Child], cause: str, delay: float) -> trio.Event:
        """The event is set once each of them has started again, or has failed to."""
        steps: list[tuple[Child, int, list[Child]]] = []
        for child in group:
            if child.restart == "temporary":
                self.remove(child, f"a sibling was restarted: {cause}")
            else:
                orphans = self._remove_from_tree(
                    list(child.descendants()), f"its parent restarted: {cause}"
                )
                child.become("down")
                steps.append((child, child.incarnation, orphans))
        back = trio.Event()

        async def bring_back() -> None:
            await self._bring_back(steps, cause, delay)
            back.set()

        self._later(bring_back)
        return back

    async def _bring_back(
        self, steps: list[tuple[Child, int, list[Child]]], cause: str, delay: float
    ) -> None:
        for child, incarnation, orphans in reversed(steps):
            if child.incarnation == incarnation:
                await self._stop(child, f"it is restarting: {cause}", keep_mailbox=True)
            await self._stop_all(orphans, f"its parent restarted: {cause}")
        await trio.sleep(delay)
        for child, incarnation, _ in steps:
            try:
                if child.incarnation == incarnation:
                    child.restarts += 1
                    await self._start(child)
            except CallboardError as error:
                trace = error.traceback if isinstance(error, RemoteError) else ""
                self.exited(child, str(error), trace)

    # Stopping

    def remove(self, child: Child, reason: str) -> trio.Event:
        """Take an actor and its descendants out for good. The event is set once all have ended."""
        orphans = self._remove_from_tree(list(child.descendants()), f"its parent is gone: {reason}")
        self._remove_from_tree([child], reason)
        stopped = trio.Event()

        async def stop() -> None:
            await self._stop(child, reason)
            await self._stop_all(orphans, f"its parent is gone: {reason}")
            if child.shared:
                await self._processes.broadcast(ForgetService(id=child.id))
            stopped.set()

        self._later(stop)
        return stopped

    def _remove_from_tree(self, children: list[Child], reason: str) -> list[Child]:
        for child in children:
            self._tree.remove(child, reason)
            self._unplace(child)
        return children

    async def _stop_all(self, children: list[Child], reason: str) -> None:
        if children:
            async with trio.open_nursery() as nursery:
                for child in children:
                    nursery.start_soon(self._stop, child, reason)

    async def _stop(self, child: Child, reason: str, *, keep_mailbox: bool = False) -> None:
        """Return once the actor's code has ended, if need be along with its node."""
        if (process := child.process) is None or process.exit_reason:
            return
        stop = StopCell(id=child.id, reason=reason, keep_mailbox=keep_mailbox)
        with suppress(CallboardError), trio.move_on_after(STOP_GRACE):
            await process.ask(stop, until_stopped=True)
        if not keep_mailbox:
            process.actors.pop(child, None)

    def _later(self, work: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        async def run() -> None:
            waiting.set(None)
            await work(*arguments)

        self._system.host.nursery.start_soon(run)
