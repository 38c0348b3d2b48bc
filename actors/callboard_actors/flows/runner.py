"""The actor that runs one agent, subagent or flow.

It keeps nothing that matters. Whenever the ledger asks, it runs the flow from the top, and what
the flow has done before comes back from the journal.

A flow between the hooks that mark its start and its end.
"""

import math
from collections import OrderedDict
from contextlib import suppress
from typing import Any

import trio

from callboard_bus import CallboardError
from callboard_bus.codec import pack, unpack

from ..config import remote as edge
from ..core import SystemActor, handler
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
from .context import Context
from .flow import Flow, code_of
from .recorder import Recorder
from .replay import Replay, is_blocked, observing_tasks
from .results import failure_of, outcome_of
from .transcript import COMPACT, earlier_messages

_LOOK_AGAIN = 0.1
_KEPT_RESOLUTIONS = 256
_resolutions: OrderedDict[str, Resolution] = OrderedDict()
"""They are named by their content, so one node's actors can share them."""


class FlowRunner(SystemActor):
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
        attempt = Recorder(self.system, run, Replay(records))
        records.clear()
        self._live = trio.lowlevel.current_task(), attempt
        try:
            return await _attempt(run, attempt, await _resolution(run))
        finally:
            self._live = None
            with trio.CancelScope(shield=True):
                await run.task_supervisor.ask(
                    Barrier()
                )  # The reply takes another link than the records.

    @handler
    async def mail(self, message: Mail) -> None:
        self._mail += message.mail[len(self._mail) :]
        if self._live:
            self._live[1].news.unpark_all()

    @handler
    async def watched(self, message: Watched) -> None:
        if self._live:
            self._live[1].watch()

    @handler
    async def is_blocked(self, message: IsBlocked) -> bool:
        if self._live is None:
            return False
        task, attempt = self._live
        replayed = attempt.replay.finished.is_set()
        return replayed and await is_blocked(task, attempt.waiting, deadlines=False)


class AgentFlowRunner(FlowRunner):
    kind = "agent"


class SubagentFlowRunner(FlowRunner):
    kind = "subagent"


async def _resolution(run: RunFlow) -> Resolution:
    assert run.intent.job is not None
    checksum = run.intent.job.resolution
    if checksum not in _resolutions:
        found = await run.task_supervisor.ask(GetResolution(token=run.token, checksum=checksum))
        if edge.remote:
            await trio.to_thread.run_sync(_fetch_code, edge.remote, found, abandon_on_cancel=True)
        _resolutions[checksum] = found
        if len(_resolutions) > _KEPT_RESOLUTIONS:
            _resolutions.popitem(last=False)
    return _resolutions[checksum]


def _fetch_code(remote: edge.RemoteAccess, resolution: Resolution) -> None:
    """Fetch all that may be imported on this node's loop. What fails is reported if it is used."""
    in_flow = [tool.code for tool in resolution.tools if tool.in_flow]
    for code in [flow.code for flow in resolution.flows] + in_flow:
        if code and code.root:
            with suppress(CallboardError):
                remote.code(code)


async def _attempt(run: RunFlow, attempt: Recorder, resolution: Resolution) -> Outcome:
    """Run the flow until it ends, or until its replay can go no further."""
    job = run.intent.job
    assert job is not None
    outcomes: list[Outcome] = []

    def end(outcome: Outcome) -> None:
        outcomes.append(outcome)
        attempt.closing = True
        nursery.cancel_scope.cancel()

    async def forward() -> None:
        try:
            async with trio.open_nursery() as calls:
                ctx = Context(run, attempt, resolution, flow, code, calls)
                end(await run_hooked(flow, ctx))
        except (Exception, SystemExit) as error:
            end(failure_of(error))

    try:
        code = job.code or code_of(resolution, job.flow.id)
        flow = load(code)(**job.flow.options)
    except Exception as error:
        outcome = failure_of(error)
        if outcome.reason == "arguments" and not run.intent.parent:
            # The person chose these options, and a resume would keep them.
            return outcome.model_copy(update={"details": {"misconfigured": ""}})
        return outcome
    if flow.max_concurrency:
        attempt.permits = trio.Semaphore(flow.max_concurrency)
    caps = {"depth": flow.max_depth, "calls": flow.max_model_calls, "tokens": flow.budget_tokens}
    if any(caps.values()):
        await run.task_supervisor.tell(SetLimits(token=run.token, **caps))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(forward)
        [task] = nursery.child_tasks
        if mismatch := await _watch(attempt.replay, task, flow.id):
            end(mismatch)
    return outcomes[0]


async def _watch(replay: Replay, task: trio.lowlevel.Task, flow: str) -> Outcome | None:
    """Wait until the replay is over, or has come to a standstill on a mismatch."""
    if replay.finished.is_set():
        return None
    try:
        with observing_tasks():
            while not replay.finished.is_set():
                with trio.move_on_after(_LOOK_AGAIN):
                    await replay.finished.wait()
                    break
                if await is_blocked(task, replay.waiting, deadlines=True):
                    return replay.mismatch(flow)
        return None
    finally:
        replay.release()


async def run_hooked(flow: Flow, ctx: Context) -> Outcome:
    """Only a top-level task and a subagent have such hooks. What the flow raises is its outcome."""
    intent, fire = ctx.run.intent, ctx.path.fire
    is_session = not intent.parent and intent.target != COMPACT
    scope = "session" if is_session else "subagent" if intent.kind == "subagent" else ""
    about: dict[str, Any] = {"payload": {"agent": ctx.resolution.agent, "target": intent.target}}
    hooked = scope and ctx.resolution.hooks
    if hooked:
        about["prompt"] = text_of(ctx.task)
        is_resumed = ctx.path.wants("session_start") and await earlier_messages(ctx)
        if scope == "subagent" or not is_resumed:
            await fire("", f"{scope}_start", **about)
    if scope == "session" and (verdict := await fire("", "prompt_submit", **about)).refused:
        outcome = failure("refused", verdict.reason)
    else:
        try:
            outcome = outcome_of(await flow.forward(ctx.task, ctx))
        except (Exception, SystemExit) as error:
            outcome = failure_of(error)
    if outcome.status == "done":
        outcome = outcome.model_copy(update={"details": {"model": ctx.model}})
    return await _conclude(ctx, scope, outcome, about) if hooked else outcome


async def _conclude(ctx: Context, scope: str, outcome: Outcome, about: dict[str, Any]) -> Outcome:
    name, fire = EPILOGUE, ctx.path.fire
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
