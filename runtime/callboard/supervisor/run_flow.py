"""Running a flow on a node, and again from the top whenever an attempt at it is cut short.

A flow has one attempt at a time. The next begins only when the last has ended or its node is dead,
and under a new generation, so that whatever the last one had already sent is refused. A machine
that leaves or is lost has its flows moved, which counts against none of them.

Nobody knows which of its flows brought a node down. So those that die twice with no progress are
dealt out over spare nodes, and again at each further death, until the culprit dies alone.
"""

from collections import deque
from collections.abc import Callable
from itertools import count

import trio

from callboard_actors.core import ActorLost, Node, Ref, Supervision, System
from callboard_actors.core.messages import Gone
from callboard_actors.protocol.messages import PAGE_BYTES, RecordPage, RunFlow
from callboard_actors.protocol.tasks import STEPS, Outcome, failure
from callboard_bus import CallboardError

from ..journal.records import JournalError, history
from .placement import place_flow
from .task_tree import LiveTask, TaskTree

FLOW_ATTEMPTS = 5
"""How often in a row a flow's node may die without the flow having got any further."""
WAITING_BLAME = 0.25
"""What a death counts for while the flow has other tasks to wait for, and so is likely innocent."""
SILENCE = 30.0
"""How long a node that runs flows may be unresponsive before it is replaced."""

_SPARES = 4
"""Over how many nodes the suspects of one node are dealt out."""
_PROMPTLY = Supervision(max_restarts=30, window=60, backoff=0.002, max_backoff=0.1)
_RUNNERS = {
    "flow": "callboard_actors.flows.runner:FlowRunner",
    "agent": "callboard_actors.flows.runner:AgentFlowRunner",
    "subagent": "callboard_actors.flows.runner:SubagentFlowRunner",
}


class FlowDispatcher:
    def __init__(
        self,
        system: System,
        task_supervisor: Ref[object],
        nursery: trio.Nursery,
        suspend: Callable[[TaskTree, Outcome], None],
    ) -> None:
        self._system, self._task_supervisor, self._nursery, self._suspend = (
            system,
            task_supervisor,
            nursery,
            suspend,
        )
        self._placed: set[LiveTask] = set()
        self._running: set[LiveTask] = set()
        self._spares: dict[Node, Node] = {}
        """Each spare node, and the node that its flows came from."""
        self._serials = count(1)
        nursery.start_soon(self._replace_silent_nodes)
        nursery.start_soon(self._move_from_leaving_nodes)

    async def run(self, entry: LiveTask, again: bool) -> Outcome:
        """The flow's outcome. With `again`, it has been run before."""
        try:
            return await self._keep_trying(entry, again)
        except Gone as nowhere:
            return failure("unavailable", f"{entry.intent.target} has no node: {nowhere}")
        except CallboardError as error:
            return failure("interrupted", f"{entry.intent.target} could not be run: {error}")
        finally:
            self._leave_node(entry)

    async def _take_node(self, entry: LiveTask) -> Node:
        pool = self._system.pool
        if entry.node and pool.has_left(entry.node):
            self._leave_node(entry)
        if entry.node is None:
            return self._occupy(entry, await place_flow(pool, entry))
        return entry.node

    def _occupy(self, entry: LiveTask, node: Node) -> Node:
        entry.node = node
        self._system.pool.load[node.name] += 1
        self._placed.add(entry)
        return node

    def _set_apart(self, entry: LiveTask, node: Node) -> None:
        assert entry.intent.job
        if node.machine or entry.intent.job.placement:
            return
        self._leave_node(entry)
        spares = [spare for spare, origin in self._spares.items() if origin == node]
        if len(spares) < _SPARES:
            spares.append(Node(name=f"worker-spare-{next(self._serials)}"))
            self._spares[spares[-1]] = node
        self._occupy(entry, min(spares, key=lambda spare: self._system.pool.load[spare.name]))

    def _leave_node(self, entry: LiveTask) -> None:
        if node := entry.node:
            load = self._system.pool.load
            load[node.name] -= 1
            self._placed.remove(entry)
            entry.node = None
            if not load[node.name] and node in self._spares:
                del self._spares[node]
                self._nursery.start_soon(self._system.stop_node, node)
        self._dismiss_runner(entry)

    async def _keep_trying(self, entry: LiveTask, again: bool) -> Outcome:
        fruitless, tree = 0.0, entry.tree
        while True:
            while entry.paused:
                await tree.wait_for_change()
            node = await self._take_node(entry)
            if entry.paused:
                continue
            entry.progressed = False
            try:
                with trio.CancelScope() as entry.attempt:
                    outcome = await self._attempt(entry, node, again)
                    if outcome.reason == "mismatch":
                        self._suspend(tree, outcome)
                    elif not entry.attempt.cancel_called:
                        return outcome
            except JournalError as error:
                self._suspend(tree, failure("journal", str(error)))
            except ActorLost as lost:
                blameless = entry.progressed or self._system.pool.has_left(node)
                fruitless = 0.0 if blameless else fruitless + _blame(entry, lost)
                if fruitless >= FLOW_ATTEMPTS:
                    raise
                if fruitless > 1:
                    self._set_apart(entry, node)
                if not lost.possibly_handled:
                    self._dismiss_runner(entry)
            finally:
                self._give_up(entry)
            if self._system.pool.has_left(node):
                self._leave_node(entry)
            again = True

    async def _attempt(self, entry: LiveTask, node: Node, again: bool) -> Outcome:
        tree, intent = entry.tree, entry.intent
        entry.mark("attempt", node.name)
        entry.runner = entry.runner or await self._system.spawn(
            _RUNNERS[intent.kind],
            node=node,
            name=f"{intent.target}:{intent.id}" + f":{entry.generation}" * again,
            supervision=_PROMPTLY,
        )
        await entry.wait_until_durable()
        if again:
            entry.unsent = deque(history((await tree.book.children(intent.id)).values()))
        run = RunFlow(
            task_supervisor=self._task_supervisor,
            token=[intent.id, tree.book.journal.epoch, entry.generation, tree.id],
            intent=intent,
            depth=entry.depth,
            turns=tree.limits.turns,
            page=next_page(entry),
            mail=entry.mail,
        )
        self._running.add(entry)
        outcome: Outcome = await entry.runner.ask(run, until_stopped=True)
        return outcome

    def _give_up(self, entry: LiveTask) -> None:
        """From here on, whatever that attempt asks for is refused."""
        self._running.discard(entry)
        entry.generation = entry.tree.book.journal.last + 1
        entry.attempt = entry.unsent = None
        for step in [c for c in entry.children.values() if c.intent.kind in STEPS]:
            step.close(step.verdict)
        entry.tree.changed()

    def _dismiss_runner(self, entry: LiveTask) -> None:
        if runner := entry.runner:
            entry.runner = None
            self._nursery.start_soon(runner.stop)

    async def _move_from_leaving_nodes(self) -> None:
        async def halt(entry: LiveTask, attempt: trio.CancelScope) -> None:
            await entry.wait_for_steps()
            attempt.cancel()

        pool = self._system.pool
        while True:
            await pool.wait_for_change()
            for entry in [each for each in self._placed if each.node and pool.has_left(each.node)]:
                if entry.attempt:
                    self._nursery.start_soon(halt, entry, entry.attempt)
                else:
                    self._leave_node(entry)

    async def _replace_silent_nodes(self) -> None:
        """A flow loses nothing by moving, so it need not wait on a node that has gone quiet."""
        while True:
            await trio.sleep(1)
            for address in {entry.runner.address for entry in self._running if entry.runner}:
                if self._system.bus.silence(address) > SILENCE:
                    self._system.drain(address, f"it was unresponsive for {SILENCE:g} s")


def _blame(entry: LiveTask, lost: ActorLost) -> float:
    children = [child.intent.kind for child in entry.children.values()]
    is_waiting = lost.possibly_handled and children and STEPS.isdisjoint(children)
    return WAITING_BLAME if is_waiting else 1


def next_page(entry: LiveTask) -> RecordPage:
    records, size = [], 0
    while entry.unsent and size < PAGE_BYTES:
        records.append(record := entry.unsent.popleft())
        size += record.size()
    return RecordPage(records=records, more=bool(entry.unsent))
