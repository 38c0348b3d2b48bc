"""The actor that runs one agent, subagent or flow.

It keeps nothing that matters. Whenever the ledger asks, it runs the flow from the top, and what
the flow has done before comes back from the journal.
"""

import math
from collections import OrderedDict
from contextlib import suppress

import trio

from callboard_bus import CallboardError

from ..core import SystemActor, handler
from ..machine import edge
from ..machine.loading import load
from ..tasks.attempt import Attempt
from ..tasks.messages import Barrier, Cap, GetResolution, IsBlocked, Mail, NextPage, Run, Watched
from ..tasks.replay import Replay
from ..tasks.resolution import Resolution
from ..tasks.task import Outcome
from .context import Context
from .hooked import run_hooked
from .locating import code_of
from .outcomes import failure_of
from .standstill import is_at_standstill, observing_tasks

_LOOK_AGAIN = 0.1
_KEPT_RESOLUTIONS = 256
_resolutions: OrderedDict[str, Resolution] = OrderedDict()
"""They are named by their content, so one node's actors can share them."""


class FlowRunner(SystemActor):
    kind = "flow"
    concurrency = math.inf

    def __init__(self) -> None:
        self._mail: list[str] = []
        self._live: tuple[trio.lowlevel.Task, Attempt] | None = None

    @handler
    async def run(self, run: Run) -> Outcome:
        self._mail = run.mail = max(run.mail, self._mail, key=len)
        records, page = run.page.records, run.page
        while page.more:
            page = await run.ledger.ask(NextPage(ticket=run.ticket))
            records += page.records
        attempt = Attempt(self.system, run, Replay(records))
        records.clear()
        self._live = trio.lowlevel.current_task(), attempt
        try:
            return await _attempt(run, attempt, await _resolution(run))
        finally:
            self._live = None
            with trio.CancelScope(shield=True):
                await run.ledger.ask(Barrier())  # The reply takes another link than the records.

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
        return replayed and await is_at_standstill(task, attempt.waiting, deadlines=False)


class AgentRunner(FlowRunner):
    kind = "agent"


class SubagentRunner(FlowRunner):
    kind = "subagent"


async def _resolution(run: Run) -> Resolution:
    assert run.intent.job is not None
    checksum = run.intent.job.resolution
    if checksum not in _resolutions:
        found = await run.ledger.ask(GetResolution(ticket=run.ticket, checksum=checksum))
        if edge.remote:
            await trio.to_thread.run_sync(_fetch_code, edge.remote, found, abandon_on_cancel=True)
        _resolutions[checksum] = found
        if len(_resolutions) > _KEPT_RESOLUTIONS:
            _resolutions.popitem(last=False)
    return _resolutions[checksum]


def _fetch_code(remote: edge.Remote, resolution: Resolution) -> None:
    """Fetch all that may be imported on this node's loop. What fails is reported if it is used."""
    in_flow = [tool.code for tool in resolution.tools if tool.in_flow]
    for code in [flow.code for flow in resolution.flows] + in_flow:
        if code and code.root:
            with suppress(CallboardError):
                remote.code(code)


async def _attempt(run: Run, attempt: Attempt, resolution: Resolution) -> Outcome:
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
        await run.ledger.tell(Cap(ticket=run.ticket, **caps))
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
                if await is_at_standstill(task, replay.waiting, deadlines=True):
                    return replay.mismatch(flow)
        return None
    finally:
        replay.release()
