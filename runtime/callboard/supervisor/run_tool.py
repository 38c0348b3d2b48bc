"""Runs one tool call on its host, and again after a crash if that is safe.

An ordinary call needs no trio task: each stage is a callback of the one before it. A task is
started only for something that has to be awaited, such as a timeout or a machine that must join.

    start -> [_prepare] -> _attempt -> (the disk) -> _deliver -> (the host) -> _receive
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import outcome as outcomes
import trio
from pydantic import ValidationError

from callboard_actors.core import ActorLost, System
from callboard_actors.core.nodes.pool import Slot
from callboard_actors.core.ref import PendingAsk
from callboard_actors.protocol.messages import SubmitCall
from callboard_actors.protocol.tasks import Outcome, Reason, failure, loss
from callboard_actors.protocol.tools import Execute, ToolResult
from callboard_actors.tools.routing import placed_host
from callboard_bus import CallboardError
from callboard_bus.codec import explain, pack, unpack

from .placement import acquire_node
from .task_tree import LiveTask

log = logging.getLogger("callboard.supervisor")

TOOL_ATTEMPTS = 5
"""How often a repeatable call is tried. It also loses an attempt if another call kills its node."""


def first_node(system: System, call: SubmitCall) -> str | None:
    """Return the node of a call's first attempt, if the call can be delivered at once."""
    if call.host is None or call.intent.mishap:
        return None
    return system.actor_tree.node_of(call.host.id)


class ToolRun:
    """The delivery of one tool call. It closes its task exactly once."""

    _slot: Slot | None = None
    _ask: PendingAsk | None = None
    _waiting: trio.CancelScope | None = None
    _timer: trio.CancelScope | None = None
    _timed_out = False
    _crashes = 0

    def __init__(self, system: System, task: LiveTask, call: SubmitCall) -> None:
        assert task.parent and task.parent.intent.job
        self._system, self._task, self._call = system, task, call
        self._job, self._host = task.parent.intent.job, call.host

    def start(self, *, announced: bool) -> None:
        """`announced` says that the task's intent row has recorded the first attempt."""
        task, call = self._task, self._call
        task.stop_work, task.on_close = self._stop, self._clean_up
        if task.intent.timeout:
            self._timer = trio.move_on_after(task.intent.timeout)
            task.tree.start_soon(self._enforce_timeout, self._timer)
        if announced:
            task.when_durable(self._deliver)
        elif task.intent.mishap or call.placement:
            self._wait_for(self._prepare)
        else:
            self._attempt()

    def _stop(self) -> None:
        """Stop the call. While it waits for the disk, `when_durable` or `_deliver` does that."""
        if self._ask:
            self._ask.cancel()
        elif self._waiting:
            self._waiting.cancel()

    async def _enforce_timeout(self, timer: trio.CancelScope) -> None:
        with timer:
            await trio.sleep_forever()
        if not self._task.closed:
            log.info("Call %s is being stopped, because it timed out.", self._task.intent.id)
            self._timed_out = True
            self._stop()

    def _wait_for(self, stage: Callable[[], Awaitable[Callable[[], None]]]) -> None:
        """Run a stage that has to wait, and then the stage that it returns."""
        self._waiting = scope = trio.CancelScope()

        async def run() -> None:
            result: outcomes.Outcome[Callable[[], None]] = outcomes.Value(self._stopped)
            with scope:
                try:
                    result = outcomes.Value(await stage())
                except Exception as error:
                    result = outcomes.Error(error)
            self._waiting = None
            self._task.guard(lambda: result.unwrap()())

        self._task.tree.start_soon(run)

    async def _prepare(self) -> Callable[[], None]:
        """Inject the call's fault, and find a host on a machine that fits its placement."""
        intent, call = self._task.intent, self._call
        if intent.mishap and (error := await intent.mishap.inject(intent.target)):
            return lambda: self._task.close(failure("error", error))
        return await self._place() if call.placement else self._attempt

    async def _place(self) -> Callable[[], None]:
        call = self._call
        assert call.code
        try:
            self._slot = await acquire_node(self._system.pool, self._task, call.placement)
            self._host = await placed_host(
                self._system, self._slot.node, call.plugin, call.code, self._job.workspace
            )
        except CallboardError as error:
            return partial(self._unavailable, error)
        return self._attempt

    def _attempt(self) -> None:
        task = self._task
        if task.ending or self._timed_out:
            self._stopped()
            return
        if self._host is None:
            self._task.close(failure("unavailable", self._call.unavailable))
            return
        task.record("attempt", self._system.actor_tree.node_of(self._host.id))
        task.when_durable(self._deliver)

    def _deliver(self) -> None:
        task, call = self._task, self._call
        if self._timed_out:
            self._stopped()
            return
        try:
            execute = Execute(
                tool=call.tool,
                arguments=unpack(task.intent.input),
                code=call.code,
                key=task.intent.id,
                workspace=(self._slot and self._slot.node.cwd) or self._job.workspace,
                overlay=self._job.overlay,
            )
        except ValidationError as error:
            problem = f"The arguments of {task.intent.target} must have text as their names: "
            self._task.close(failure("arguments", problem + explain(error)))
            return
        assert self._host
        self._ask = PendingAsk(self._host, execute, self._settled)

    def _settled(self, reply: outcomes.Outcome[ToolResult] | None) -> None:
        self._ask = None
        self._task.guard(self._receive, reply)

    def _receive(self, reply: outcomes.Outcome[ToolResult] | None) -> None:
        """Handle the host's reply. None means that the tool was stopped before it finished."""
        intent = self._task.intent
        if reply is None:
            self._stopped()
            return
        try:
            result = reply.unwrap()
        except ActorLost as lost:
            if lost.possibly_handled:
                self._crashed(str(lost))
                return
            self._unavailable(lost)
            return
        except CallboardError as error:
            self._task.close(failure("error", str(error), uncertain=not intent.repeatable))
            return
        if intent.mishap and intent.mishap.kill and not self._crashes:
            self._wait_for(self._kill_node)
        elif result.fault == "transport":
            self._crashed(result.error)
        else:
            self._task.close(_outcome_of(result, intent.repeatable))

    async def _kill_node(self) -> Callable[[], None]:
        await self._system.processes.kill(self._task.node)
        return partial(self._crashed, "its node was killed (an injected fault)")

    def _crashed(self, why: str) -> None:
        """Decide what follows an attempt whose result is unknown."""
        task, intent = self._task, self._task.intent
        self._crashes += 1
        task.record("attempt_lost", why)
        if not intent.repeatable:
            log.info("Call %s is lost, and is not repeated: %s.", intent.id, why)
            self._task.close(loss(intent.target, why))
        elif self._crashes < TOOL_ATTEMPTS:
            log.info("Call %s is tried again: %s.", intent.id, why)
            self._attempt()
        elif not self._move():
            error = f"{intent.target} failed {TOOL_ATTEMPTS} times: {why}"
            self._task.close(failure("interrupted", error))

    def _unavailable(self, cause: CallboardError) -> None:
        if not self._move():
            error = f"{self._task.intent.target} is not available: {cause}"
            self._task.close(failure("unavailable", error))

    def _move(self) -> bool:
        """Start again on another machine if the call's machine has left. Return whether it has."""
        if not (self._slot and self._slot.is_leaving):
            return False
        log.info("Call %s moves, because its machine has left.", self._task.intent.id)
        self._release()
        self._crashes = 0
        if self._task.ending or self._timed_out:
            self._stopped()
        else:
            self._wait_for(self._place)
        return True

    def _stopped(self) -> None:
        intent = self._task.intent
        if self._task.ending:
            self._task.close(self._task.final_outcome)
            return
        error = f"{intent.target} did not finish within {intent.timeout:g} s"
        self._task.close(failure("timeout", error, uncertain=not intent.repeatable))

    def _release(self) -> None:
        slot, self._slot = self._slot, None
        if slot:
            slot.release()

    def _clean_up(self) -> None:
        self._release()
        if self._timer:
            self._timer.cancel()


def _outcome_of(result: ToolResult, repeatable: bool) -> Outcome:
    details: dict[str, Any] = {"metadata": result.metadata} if result.metadata else {}
    if not (result.error or result.fault):
        return Outcome(value=pack(result.value), text=result.text, details=details)
    if result.fault == "timeout":
        return failure("timeout", result.error, uncertain=not repeatable)
    reason: Reason = "arguments" if result.fault == "arguments" else "error"
    if result.fault == "protocol":
        details["fault"] = result.fault
    return failure(reason, result.error, traceback=result.traceback, details=details)
