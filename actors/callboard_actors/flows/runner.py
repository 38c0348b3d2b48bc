"""The actor that runs one agent, subagent or flow, with the hooks for its start and end.

The actor has no durable state. On each request from the task supervisor it runs the flow from the
top, and the calls that the flow made before are replayed from the journal.
"""

import math
from collections import OrderedDict
from contextlib import suppress
from typing import Any

import trio

from callboard_bus import CallboardError
from callboard_bus.codec import pack, unpack

from ..config import remote
from ..core import ActorLost, System, SystemActor, handler
from ..execution.loader import load
from ..execution.serialization import text_of
from ..protocol.messages import (
    Barrier,
    GetResolution,
    IsBlocked,
    Mail,
    NextPage,
    RunFlow,
    SetLimits,
    Watched,
)
from ..protocol.specs import Resolution
from ..protocol.tasks import EPILOGUE, Outcome, failure
from .flow import Flow, code_of
from .recorder import Recorder
from .replay import Replay, is_blocked, observing_tasks
from .results import failure_of, outcome_of
from .running import RunningFlow
from .transcript import COMPACT, earlier_messages

_POLL_SECONDS = 0.1
_MAX_CACHED_RESOLUTIONS = 256


class FlowRunner(SystemActor):
    """The actor that runs the flow of one task."""

    kind = "flow"
    concurrency = math.inf

    def __init__(self) -> None:
        self._mail: list[str] = []
        self._live: tuple[trio.lowlevel.Task, Recorder] | None = None

    @handler
    async def run(self, run: RunFlow) -> Outcome:
        self._mail = run.mail = max(run.mail, self._mail, key=len)
        records, page = run.page.records, run.page
        while page.more:
            page = await run.task_supervisor.ask(NextPage(token=run.token))
            records += page.records
        recorder = Recorder(self.system, run, Replay(records))
        records.clear()
        self._live = trio.lowlevel.current_task(), recorder
        try:
            resolution = await self.system.attached(_Resolutions).get(run)
            return await _run_attempt(run, recorder, resolution)
        finally:
            self._live = None
            # The reply travels on a different link from the records, and must not overtake them.
            with trio.CancelScope(shield=True), suppress(ActorLost):
                await run.task_supervisor.ask(Barrier())

    @handler
    async def mail(self, message: Mail) -> None:
        self._mail += message.mail[len(self._mail) :]
        if self._live:
            self._live[1].inbox_changed.unpark_all()

    @handler
    async def watched(self, message: Watched) -> None:
        if self._live:
            self._live[1].watch()

    @handler
    async def is_blocked(self, message: IsBlocked) -> bool:
        if self._live is None:
            return False
        task, recorder = self._live
        replayed = recorder.replay.finished.is_set()
        return replayed and await is_blocked(task, recorder.waiting, deadlines=False)


class AgentFlowRunner(FlowRunner):
    """A `FlowRunner` that is listed as an agent."""

    kind = "agent"


class SubagentFlowRunner(FlowRunner):
    """A `FlowRunner` that is listed as a subagent."""

    kind = "subagent"


class _Resolutions:
    """The resolutions that a node has fetched. A checksum identifies one, so runners share them."""

    def __init__(self, system: System) -> None:
        self._cached: OrderedDict[str, Resolution] = OrderedDict()

    async def get(self, run: RunFlow) -> Resolution:
        assert run.intent.job is not None
        checksum = run.intent.job.resolution
        if (found := self._cached.get(checksum)) is None:
            found = await run.task_supervisor.ask(GetResolution(token=run.token, checksum=checksum))
            if access := remote.remote:
                await trio.to_thread.run_sync(_fetch_code, access, found, abandon_on_cancel=True)
            self._cached[checksum] = found
            if len(self._cached) > _MAX_CACHED_RESOLUTIONS:
                self._cached.popitem(last=False)
        return found


def _fetch_code(access: remote.RemoteAccess, resolution: Resolution) -> None:
    """Download the code that this node's event loop may import. A failure is reported on use."""
    in_flow = [tool.code for tool in resolution.tools if tool.in_flow]
    for code in [flow.code for flow in resolution.flows] + in_flow:
        if code and code.root:
            with suppress(CallboardError):
                access.code(code)


async def _run_attempt(run: RunFlow, recorder: Recorder, resolution: Resolution) -> Outcome:
    """Run the flow until it ends or its replay is blocked."""
    job = run.intent.job
    assert job is not None
    outcomes: list[Outcome] = []

    # The flow is shielded, so that a cancellation from outside reaches it only through `stop`. Any
    # other cancellation that the recorder sees comes from the flow's own code.
    flow_scope = trio.CancelScope(shield=True)

    def stop() -> None:
        recorder.closing = True
        flow_scope.cancel()

    def end(outcome: Outcome) -> None:
        outcomes.append(outcome)
        stop()
        nursery.cancel_scope.cancel()

    async def forward() -> None:
        try:
            with flow_scope:
                async with trio.open_nursery() as calls:
                    running = RunningFlow(run, recorder, resolution, flow, code, calls)
                    end(await _run_with_hooks(flow, running))
        except (Exception, SystemExit) as error:  # Work that is being stopped can raise too.
            end(failure_of(error))

    try:
        code = job.code or code_of(resolution, job.flow.id)
        flow = load(code)(**job.flow.options)
    except Exception as error:
        outcome = failure_of(error)
        if outcome.reason == "arguments" and not run.intent.parent:
            # The user chose these options, and a resume would keep them.
            return outcome.model_copy(update={"details": {"misconfigured": ""}})
        return outcome
    if flow.max_concurrency:
        recorder.permits = trio.Semaphore(flow.max_concurrency)
    limits = {"depth": flow.max_depth, "calls": flow.max_model_calls, "tokens": flow.budget_tokens}
    if any(limits.values()):
        await run.task_supervisor.tell(SetLimits(token=run.token, **limits))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(forward)
        [task] = nursery.child_tasks
        try:
            if blocked := await _watch_replay(recorder.replay, task, flow.id):
                end(blocked)
            await trio.Event().wait()  # Unlike a sleep, this counts as blocked.
        finally:
            stop()
    return outcomes[0]


async def _watch_replay(replay: Replay, task: trio.lowlevel.Task, flow: str) -> Outcome | None:
    """Wait until the replay is over, or return the failure that explains why it is blocked."""
    if replay.finished.is_set():
        return None
    try:
        with observing_tasks():
            while not replay.finished.is_set() or replay.withdrawn:
                with trio.move_on_after(_POLL_SECONDS):
                    await (trio.Event() if replay.finished.is_set() else replay.finished).wait()
                    continue
                if not await is_blocked(task, replay.waiting, deadlines=True):
                    continue
                if replay.finished.is_set():
                    return replay.not_withdrawn_again(flow) if replay.withdrawn else None
                if mismatch := replay.mismatch(flow):
                    return mismatch
        return None
    finally:
        replay.release()


async def _run_with_hooks(flow: Flow, running: RunningFlow) -> Outcome:
    """Run the flow between its start and end hooks. An exception becomes its outcome.

    Only top-level tasks and subagents have these hooks.
    """
    intent, fire = running.request.intent, running.pipeline.fire
    is_session = not intent.parent and intent.target != COMPACT
    scope = "session" if is_session else "subagent" if intent.kind == "subagent" else ""
    about: dict[str, Any] = {
        "payload": {"agent": running.resolution.agent, "target": intent.target}
    }
    hooked = scope and running.resolution.hooks
    if hooked:
        about["prompt"] = text_of(running.task)
        is_resumed = running.pipeline.wants("session_start") and await earlier_messages(running)
        if scope == "subagent" or not is_resumed:
            await fire("", f"{scope}_start", **about)
    if scope == "session" and (verdict := await fire("", "prompt_submit", **about)).refused:
        outcome = failure("refused", verdict.reason)
    else:
        try:
            outcome = outcome_of(await flow.forward(running.task, running.context))
        except (Exception, SystemExit) as error:
            outcome = failure_of(error)
    if outcome.status == "done":
        outcome = outcome.model_copy(update={"details": {"model": running.model}})
    return await _run_end_hooks(running, scope, outcome, about) if hooked else outcome


async def _run_end_hooks(
    running: RunningFlow, scope: str, outcome: Outcome, about: dict[str, Any]
) -> Outcome:
    """Run the hooks for the end of a flow, and return the outcome as they revised it."""
    name, fire = EPILOGUE, running.pipeline.fire
    about["payload"] |= {"status": outcome.status, "error": outcome.error}
    if outcome.status == "done":
        outputs = unpack(outcome.value)
        about["answer"] = text_of(outputs["answer"])
        if scope == "session":
            verdict = await fire(name, "answer", **about)
            if verdict.answer is not None:
                outputs["answer"] = about["answer"] = verdict.answer
            found = {"notes": list(verdict.notes), "checks": list(verdict.checks)}
            outputs |= {key: value for key, value in found.items() if value}
            outcome = outcome.model_copy(update={"value": pack(outputs)})
    else:
        await fire(name, "error", **about)
    await fire(name, "session_end" if scope == "session" else "subagent_stop", **about)
    return outcome
