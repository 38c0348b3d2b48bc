"""The supervisor actor, which starts, locates, restarts and stops all other actors.

`Supervisor` handles the messages. `LifecycleManager` decides what happens to an actor, and
`NodeManager` decides what happens to a node.

Each decision changes the actor tree at once, without awaiting. The asks that carry it out run
afterwards in a separate task. A decision is therefore never half made, and cancelling the requester
does not undo it. Work that a later decision has superseded sees a newer `incarnation` and returns.
"""

import logging
import math
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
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
from .tree import ActorTree, Child

log = logging.getLogger("callboard")

_COOLDOWN = 5.0
"""The seconds for which calls to a service that failed to start fail without a new attempt."""
_MAX_FIRST_STARTS = 3
"""How many nodes may die during an actor's first start before the spawn fails."""


class Supervisor(SystemActor):
    """The actor that handles requests about actors and nodes. A system has exactly one."""

    kind = "supervisor"
    concurrency = math.inf

    def __init__(
        self,
        system: System,
        processes: NodeManager,
    ) -> None:
        self._system, self._processes = system, processes
        self._tree = system.actor_tree = ActorTree(system.supervision)
        self._lifecycles = LifecycleManager(system, processes, self._tree)

    # Names

    @handler
    async def create(self, spec: Spawn) -> list[str]:
        if known := self._tree.names.get(spec.name):
            if not spec.shared:
                raise NameTaken(
                    f"There is already an actor called {spec.name}. Choose another name."
                )
            return await self._locate(known)
        return await self._locate(await self._lifecycles.spawn(spec))

    @handler
    async def lookup(self, message: Lookup) -> list[str]:
        if message.name not in self._tree.names:
            raise Gone(f"There is no actor called {message.name}. `runtime.ps()` lists the actors.")
        return await self._locate(self._tree.names[message.name])

    @handler
    async def locate(self, message: Locate) -> str:
        child = self._tree.get_live(message.id)
        if child.state == "running" and child.process and child.process.address == message.stale:
            # The asker may have noticed the node's death before the supervisor has.
            await self._processes.exit_reason_of(message.stale)
        return (await self._locate(child))[1]

    @handler
    async def node_of(self, message: NodeOf) -> str:
        return self._tree.node_of(message.id)

    async def _locate(self, child: Child) -> list[str]:
        await child.wait_while_down()
        process = self._tree.get_live(child.id).process
        assert process is not None
        return [child.id, process.address]

    # Actor lifecycle

    @handler
    async def exited(self, report: Exited) -> None:
        if child := self._tree.actors.get(report.id):
            if child.incarnation == report.incarnation:  # It can arrive before StartCell's reply.
                await child.wait_while_down()
            if child.incarnation == report.incarnation:
                self._lifecycles.exited(child, report.reason, report.traceback, report.last_message)

    @handler
    async def restart(self, message: RestartActor) -> None:
        if (child := self._tree.actors.get(message.id)) and child.state == "running":
            await self._lifecycles.restart([child], "a restart was requested", 0).wait()

    @handler
    async def stop_actor(self, message: StopActor) -> None:
        if child := self._tree.actors.get(message.id):
            await self._lifecycles.remove(child, "it was stopped").wait()

    # Nodes

    @handler
    async def node_ready(self, message: NodeReady) -> None:
        self._processes.joined(message.serial, message.address)

    @handler
    async def set_subscribed(self, message: SetSubscribed) -> None:
        await self._processes.set_subscribed(message.topic, message.address, message.subscribed)

    @handler
    async def drain_node(self, message: DrainNode) -> None:
        self._processes.drain(message.address, message.reason)

    @handler
    async def exit_reason_of(self, message: GetExitReason) -> str:
        return await self._processes.exit_reason_of(message.address)

    @handler
    async def stop_node(self, message: StopNode) -> None:
        actors = [child for child in self._tree.actors.values() if child.node_name == message.name]
        with self._processes.stopping(message.name):
            for stopped in [self._lifecycles.remove(c, "its node was stopped") for c in actors]:
                await stopped.wait()
            await self._processes.stop(message.name)

    @handler
    async def list_actors(self, message: ListActors) -> SystemStatus:
        local = self._system.local.name
        nodes = [process.describe() for process in self._processes.current()]
        actors = [child.describe() for child in self._tree.actors.values()]
        itself = ActorInfo(name=SUPERVISOR, kind=self.kind, node=local, restarts=0)
        return SystemStatus(nodes=nodes, actors=[itself, *actors])


class LifecycleManager:
    """Starts, restarts, moves and stops actors, and keeps the actor tree up to date."""

    def __init__(self, system: System, processes: NodeManager, tree: ActorTree) -> None:
        self._system, self._processes, self._tree = system, processes, tree
        self._cooldowns: dict[str, tuple[float, str]] = {}
        """For each failed service, the time when it may start again and why it failed."""
        processes.on_exit = self._node_exited

    # Starting

    async def spawn(self, spec: Spawn) -> Child:
        """Add a new actor to the tree and start it. A service starts in the background."""
        until, reason = self._cooldowns.get(spec.name, (0, ""))
        if spec.shared and trio.current_time() < until:
            raise Gone(reason)
        spec.node = self._processes.declare(spec.node)
        child = self._tree.add(spec)
        if spec.shared:  # Others may wait for it, so it starts even if this asker is cancelled.
            self._start_soon(self._first_start_of_service, child)
        else:
            await self._first_start(child)
        return child

    async def _first_start(self, child: Child) -> None:
        try:
            for attempts_left in reversed(range(_MAX_FIRST_STARTS)):
                try:
                    return await self._start(child)
                except Gone:
                    if not attempts_left or child.restart == "temporary":
                        raise
        except BaseException as error:
            reason = f"it failed to start: {error}"
            if child.shared and not self._has_no_machine(child):
                self._cooldowns[child.name] = (
                    trio.current_time() + _COOLDOWN,
                    f"{child.name}: {reason}",
                )
            self.remove(child, reason)
            raise

    async def _first_start_of_service(self, child: Child) -> None:
        with suppress(CallboardError):
            await self._first_start(child)

    async def _start(self, child: Child) -> None:
        """Start the current incarnation. A failure is ignored if a newer one has replaced it."""
        incarnation = child.incarnation
        if child.slot and child.slot.is_leaving:
            # Stopping refuses the queued messages, so that their senders retry on the new node.
            await self._stop(child, "it is moving")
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
        """Assign a node to the actor if it needs one. Return False if it must wait for a node."""
        pool = self._system.pool
        if child.placement is None or (child.slot and not child.slot.is_leaving):
            return True
        self._unplace(child)
        if node := pool.choose(child.placement):
            child.node, child.slot = node, pool.hold(node, partial(self._move_if_leaving, child))
        return node is not None

    def _unplace(self, child: Child) -> None:
        slot, child.slot = child.slot, None
        if slot:
            slot.release()

    def _has_no_machine(self, child: Child) -> bool:
        """Return whether the actor is pinned to a node whose machine has left."""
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
            child.set_state("running")
            if process.exit_reason:
                self.exited(child, process.exit_reason, counts=False)
            else:
                self._move_if_leaving(child)

    # Restarting

    def _node_exited(self, process: NodeProcess, planned: bool) -> None:
        for child in list(process.actors):
            if child.state == "running" and child.process is process:
                self.exited(child, process.exit_reason, counts=not planned)

    def _move_if_leaving(self, child: Child) -> None:
        is_leaving = child.slot and child.slot.is_leaving
        if is_leaving and child.state == "running" and not self._processes.closing:
            cause = f"the machine {child.node.machine} is leaving"
            if child.restart == "temporary":
                self.remove(child, cause)
            else:
                self.restart([child], cause, 0)

    def exited(
        self, child: Child, crash: str, trace: str = "", message: str = "", *, counts: bool = True
    ) -> None:
        """Apply the restart policy after an exit.

        `crash` is the cause, and is empty for a normal exit. `counts` says whether the restart
        counts towards the restart limit.
        """
        now, rules = trio.current_time(), child.rules
        recent = child.recent_restarts = policy.recent(rules, child.recent_restarts, now)
        wanted = policy.wants_restart(child.restart, bool(crash)) and not self._has_no_machine(
            child
        )
        delay = policy.delay(rules, len(recent)) if counts else 0
        if crash:
            self._report(child, crash, trace, message, wanted and delay is not None)
        cause = crash or "it exited"
        if not wanted:
            self.remove(child, cause)
        elif delay is None:
            failure = f"it failed (restart limit exceeded) after {len(recent)} restarts: {cause}"
            self._fail(child, failure)
        else:
            if counts:
                child.recent_restarts += (now,)
            self.restart(policy.affected(rules, self._tree.siblings(child), child), cause, delay)

    def _report(
        self, child: Child, reason: str, trace: str, message: str, restarting: bool
    ) -> None:
        report = CrashReport(
            actor=child.name or child.id,
            node=child.node.name,
            reason=reason,
            traceback=trace,
            last_message=message,
            restarting=restarting,
        )
        self._system.topics.publish(CRASHES, report)
        if trace and CRASHES not in self._system.topics.subscribers:
            log.warning("%s crashed on %s:\n%s", report.actor, report.node, trace.rstrip())

    def _fail(self, child: Child, reason: str) -> None:
        """Remove an actor that has exceeded its restart limit, and crash its parent."""
        self.remove(child, reason)
        if child.shared:
            until = trio.current_time() + child.rules.window
            self._cooldowns[child.name] = until, f"{child.name}: {reason}"
        if child.parent and child.parent.state == "running":
            self.exited(child.parent, f"its child {child.id} is gone: {reason}")

    def restart(self, group: list[Child], cause: str, delay: float) -> trio.Event:
        """Restart `group`. The returned event is set once each actor has started or failed to."""
        steps: list[tuple[Child, int, list[Child]]] = []
        for child in group:
            if child.restart == "temporary":
                self.remove(child, f"a sibling was restarted: {cause}")
            else:
                orphans = self._remove_from_tree(
                    list(child.descendants()), f"its parent restarted: {cause}"
                )
                child.set_state("down")
                steps.append((child, child.incarnation, orphans))
        restarted = trio.Event()

        async def run() -> None:
            await self._restart_all(steps, cause, delay)
            restarted.set()

        self._start_soon(run)
        return restarted

    async def _restart_all(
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
        """Remove an actor and its descendants. The returned event is set once all have stopped."""
        orphans = self._remove_from_tree(list(child.descendants()), f"its parent is gone: {reason}")
        self._remove_from_tree([child], reason)
        stopped = trio.Event()

        async def stop() -> None:
            await self._stop(child, reason)
            await self._stop_all(orphans, f"its parent is gone: {reason}")
            if child.shared:
                await self._processes.broadcast(ForgetService(id=child.id))
            stopped.set()

        self._start_soon(stop)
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
        """Stop the actor's incarnation and wait for it. If it does not stop, drain its node."""
        if (process := child.process) is None or process.exit_reason:
            return
        stop = StopCell(id=child.id, reason=reason, keep_mailbox=keep_mailbox)
        with suppress(CallboardError), trio.move_on_after(STOP_GRACE):
            await process.ask(stop, until_stopped=True)
        if not keep_mailbox:
            process.actors.pop(child, None)

    def _start_soon(self, work: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        async def run() -> None:
            waiting.set(None)
            await work(*arguments)

        self._system.local_node.nursery.start_soon(run)
