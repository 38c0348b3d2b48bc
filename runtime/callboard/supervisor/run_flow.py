"""Runs one flow on a node, and again from the top whenever an attempt at it is cut short.

A flow has one attempt at a time, and each attempt has its own runner actor and fencing token. The
next attempt starts only when the last one has ended or its node is gone. By then the last token
has been removed, so whatever that attempt had already sent is refused.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import trio

from callboard_actors.core import ActorLost, Ref, System
from callboard_actors.core.messages import Gone
from callboard_actors.core.nodes.pool import Slot
from callboard_actors.protocol.messages import (
    PAGE_BYTES,
    FencingToken,
    RecordPage,
    RunFlow,
    SetLimits,
)
from callboard_actors.protocol.tasks import STEPS, Outcome, cancellation, failure
from callboard_bus import CallboardError
from callboard_bus.codec import encode

from ..journal.queries import Location
from ..journal.records import JournalError, Transition
from ..journal.state import PAUSED, TaskState
from . import restarts
from .failpoints import reached
from .placement import acquire_node, private_node
from .resume import restorations
from .task_tree import LiveTask

log = logging.getLogger("callboard.supervisor")

_RUNNERS = {
    "flow": "callboard_actors.flows.runner:FlowRunner",
    "agent": "callboard_actors.flows.runner:AgentFlowRunner",
    "subagent": "callboard_actors.flows.runner:SubagentFlowRunner",
}


class FlowRun:
    """The attempts at one flow. It closes its task once all the work below has stopped."""

    slot: Slot | None = None
    runner: Ref[Any] | None = None
    attempt: trio.CancelScope | None = None
    """Cancelling this ends the current attempt. Another follows when the flow may continue."""
    limits: SetLimits | None = None
    cancelled_children = frozenset[str]()
    _token = FencingToken("")
    _why_ended = ""
    """Why the current attempt is being ended, if that is on purpose."""
    _progressed = False
    _restarts = 0.0

    def __init__(self, system: System, supervisor: Ref[Any], task: LiveTask) -> None:
        assert task.intent.job
        self.task, self._tree, self._job = task, task.tree, task.intent.job
        self._system, self._supervisor = system, supervisor
        self._scope = trio.CancelScope()
        self._held: list[Callable[[], None]] = []
        self._unsent: deque[TaskState] | None = None
        self.unfinished: dict[str, TaskState] = {}
        """The calls of earlier attempts that had no outcome when this attempt started."""

    def start(self, *, again: bool) -> None:
        """Start to run the flow. With `again`, it has been run before, and is replayed."""
        task = self.task
        task.run, task.stop_work = self, self._scope.cancel
        if task.ending:
            self._scope.cancel()
        self._tree.start_soon(self._run, again)

    # What the task supervisor and the tree use

    @property
    def may_start_calls(self) -> bool:
        if self.attempt is None or self.attempt.cancel_called or self._scope.cancel_called:
            return False
        return not (self._tree.suspension or self.task.is_paused)

    def hold(self, admit: Callable[[], None]) -> None:
        """Keep a call until the flow is resumed. It is dropped if the attempt ends first."""
        self._held.append(admit)

    def release_held_calls(self) -> None:
        held, self._held = self._held, []
        for admit in held:
            self._tree.guard(admit)

    def child_closed(self, child: LiveTask) -> None:
        if child.outcome:
            self._progressed = True
        if child.intent.kind in STEPS:
            self.end_attempt_if_due()

    def end_attempt_if_due(self) -> None:
        """End the attempt of a flow that is paused or must move, once that would lose no step."""
        if self.attempt and (self.task.is_paused or (self.slot and self.slot.is_leaving)):
            steps = (c.intent for c in self.task.children.values() if c.intent.kind in STEPS)
            if all(step.repeatable for step in steps):
                self._why_ended = PAUSED if self.task.is_paused else "its machine is leaving"
                self.attempt.cancel()

    def revoke_attempt(self) -> None:
        """End the attempt and accept nothing more from it, because one of its records is missing.

        Its later calls may follow from that record, and no replay could reach them.
        """
        if self.attempt:
            self._tree.attempts.pop(self._token, None)
            self._why_ended = "one of its results could not be recorded"
            self.attempt.cancel()

    async def next_page(self) -> RecordPage:
        """Return the next records of the replay, reading their large values only now."""
        records, size = [], 0
        while self._unsent and size < PAGE_BYTES:
            state = await self._tree.store.complete(self._unsent.popleft())
            records.append(record := state.as_record())
            size += record.size()
        return RecordPage(records=records, more=bool(self._unsent))

    # The life of the flow

    async def _run(self, again: bool) -> None:
        task, intent, outcome = self.task, self.task.intent, None
        if intent.timeout:
            self._scope.relative_deadline = intent.timeout
        with self._scope:
            try:
                outcome = await self._run_in_turn(again)
            except Exception as error:
                self._tree.fail(error)
                await trio.sleep_forever()  # The suspension ends this flow.
        if task.ending:
            outcome = task.final_outcome
        elif outcome is None:
            error_text = f"{intent.target} did not finish within {intent.timeout:g} s"
            outcome = failure("timeout", error_text, uncertain=not intent.repeatable)
        await self._end_children(outcome)
        usage = self._tree.usage.get(intent.id)
        task.close(outcome and outcome.model_copy(update={"usage": usage}))
        task.run = None

    async def _end_children(self, outcome: Outcome | None) -> None:
        """End the calls that the flow left running. They are resumable if the flow is."""
        resumable = outcome is None or (outcome.status == "failed" and outcome.reason != "timeout")
        children = self.task.children
        for child in list(children.values()):
            child.end(None if resumable else cancellation("its parent ended"))
        while children:
            await self._tree.changes.wait()

    async def _run_in_turn(self, again: bool) -> Outcome:
        """Run the flow. A message to a conversation waits for the messages before it."""
        store, intent = self._tree.store, self.task.intent
        if not (conversation := self._job.conversation):
            return await self._run_attempts(again)
        above = (other.intent.job for other in self.task.ancestry() if other is not self.task)
        if any(job and job.conversation == conversation for job in above):
            return failure("error", "A conversation cannot be called from inside itself.")
        async with store.turn_lock(conversation):
            if not (again and intent.id in await store.turn_ids(conversation)):
                store.save_turn(conversation, Location(self._tree.id, intent.parent, intent.id))
            return await self._run_attempts(again)

    async def _run_attempts(self, again: bool) -> Outcome:
        task, target = self.task, self.task.intent.target
        try:
            while True:
                while task.is_paused or self._tree.suspension:
                    self._release_slot()
                    await self._tree.changes.wait()
                try:
                    slot = await self._take_slot()
                except Gone as error:
                    return failure("unavailable", f"{target} has no node: {error}")
                if not (task.is_paused or self._tree.suspension or slot.is_leaving):
                    if outcome := await self._run_attempt(slot, again):
                        return outcome
                    again = True
        finally:
            self._release_slot()

    async def _take_slot(self) -> Slot:
        if self.slot and self.slot.is_leaving:
            self._release_slot()
        if self.slot is None:
            resolution = await self._tree.store.resolution(self._job.resolution)
            await trio.lowlevel.checkpoint_if_cancelled()
            self.slot = await acquire_node(
                self._system.pool, self.task, self._job.placement, self.end_attempt_if_due
            )
            if node := private_node(self.slot.node, self._job, resolution):
                self.slot.move_to(node)
            self.slot.watch_for_silence()
        await trio.lowlevel.checkpoint_if_cancelled()
        return self.slot

    def _release_slot(self) -> None:
        slot, self.slot = self.slot, None
        if slot:
            slot.release()

    # One attempt

    async def _run_attempt(self, slot: Slot, again: bool) -> Outcome | None:
        """Run the flow once. Return its outcome, or None if another attempt has to follow."""
        task, tree = self.task, self._tree
        task.record("attempt", slot.node.name)
        token = FencingToken(f"{task.intent.id} {tree.journal.epoch} {tree.journal.last}")
        self._token, self._progressed, outcome, lost = token, False, None, None
        try:
            with trio.CancelScope() as self.attempt:
                tree.attempts[token] = self
                outcome = await self._ask_runner(slot, token, again)
            was_ended = self.attempt.cancel_called
        except (ActorLost, Gone) as error:
            lost, was_ended = error, False
        except JournalError:
            raise
        except CallboardError as error:
            return failure("interrupted", f"{task.intent.target} could not be run: {error}")
        finally:
            was_waiting = self._only_waits()
            self._fence(token)
        if outcome and (outcome.reason == "mismatch" or "withdrawn" in outcome.details):
            await self._handle_blocked_replay(outcome)
        elif outcome and not was_ended:
            return outcome
        elif not self._scope.cancel_called:
            task.record("attempt_lost", str(lost or self._why_ended))
            if lost and not slot.is_leaving:
                return await self._restart(slot, lost, was_waiting)
        return None

    async def _ask_runner(self, slot: Slot, token: FencingToken, again: bool) -> Outcome:
        task, tree, intent = self.task, self._tree, self.task.intent
        number = len(task.attempts)
        self.runner = await self._system.spawn(
            _RUNNERS[intent.kind],
            parent=self._supervisor,
            node=slot.node,
            name=f"{intent.target}:{intent.id}" + (f":{number}" if number > 1 else ""),
            restart="temporary",
        )
        tree.journal.require_writable()
        if tree.journal.needs_sync:
            await tree.journal.sync()
        reached("before_delivery", intent)
        task.delivered = True
        if again:
            await self._load_replay()
        run = RunFlow(
            task_supervisor=self._supervisor,
            token=token,
            intent=intent,
            depth=task.depth,
            turns=tree.limits.turns,
            page=await self.next_page(),
            mail=list(task.mail),
        )
        outcome: Outcome = await self.runner.ask(run, until_stopped=True)
        return outcome

    async def _load_replay(self) -> None:
        live = self.task.children
        calls = await self._tree.store.children(self._tree.id, self.task.intent.id)
        self._unsent = deque(calls)
        self.unfinished = {
            call.intent.id: live.get(call.intent.id, call) for call in calls if not call.outcome
        }

    def _only_waits(self) -> bool:
        kinds = [child.intent.kind for child in self.task.children.values()]
        return self.runner is not None and bool(kinds) and STEPS.isdisjoint(kinds)

    def _fence(self, token: FencingToken) -> None:
        """Refuse all further requests of the attempt. Its steps ran in it, so they have ended."""
        self._tree.attempts.pop(token, None)
        runner, self.runner, self.attempt, self._unsent = self.runner, None, None, None
        self.unfinished, self._held = {}, []
        for child in list(self.task.children.values()):
            child.caller = None
            if child.intent.kind in STEPS:
                child.close(child.final_outcome)
        if runner:
            self._tree.start_soon(_stop_runner, runner)
        self._tree.changed()

    async def _restart(self, slot: Slot, lost: Exception, was_waiting: bool) -> Outcome | None:
        """Wait until a lost attempt may be followed by another, or return the flow's failure."""
        intent = self.task.intent
        restart = restarts.after_loss(
            self._system.supervision,
            self._restarts,
            progressed=self._progressed,
            was_waiting=was_waiting,
        )
        if restart is None:
            log.info("Flow %s has failed, because it has no restarts left: %s.", intent.id, lost)
            limit = self._system.supervision.max_restarts
            error = (
                f"{intent.target} was interrupted, and has no restarts left (max_restarts={limit})"
            )
            return failure("interrupted", f"{error}. The last cause: {lost}")
        log.info("Flow %s is restarted in %g s: %s.", intent.id, restart.delay, lost)
        self._restarts = restart.restarts
        if restart.isolate and not (slot.node.machine or self._job.placement):
            slot.move_to(self._system.pool.spare_for(slot.node))
            log.info("Flow %s is isolated on the node %s.", intent.id, slot.node.name)
        await trio.sleep(restart.delay)
        return None

    async def _handle_blocked_replay(self, outcome: Outcome) -> None:
        """Suspend the tree, unless a resume lets the calls that block the replay be made again."""
        tree, withdrawn = self._tree, outcome.details.get("withdrawn")
        if not (withdrawn and tree.resumed):
            tree.suspend(outcome)
            return
        while not self.task.children.keys().isdisjoint(withdrawn):
            await tree.changes.wait()
        log.info("Flow %s makes its withdrawn calls again.", self.task.intent.id)
        for state in restorations(await tree.store.tree(tree.id), set(withdrawn)):
            tree.append("mark", state.intent, encode(Transition(name="restored")))


async def _stop_runner(runner: Ref[Any]) -> None:
    with suppress(CallboardError):
        await runner.stop()
