"""The internal state of one attempt at running a flow."""

from functools import cached_property

import trio

from callboard_bus.codec import unpack

from ..protocol.messages import RunFlow
from ..protocol.specs import Code, Resolution
from ..protocol.tasks import Job
from .background import Background
from .calls import Caller, CallRequest, unwrap
from .context import Context
from .errors import FlowReplayMismatch
from .flow import Flow
from .handles import Handle
from .pipeline import CallPipeline
from .recorder import Recorder
from .results import CallResult
from .steps import Steps
from .surfaces import Surfaces
from .workspace import Workspace


class RunningFlow:
    """The objects through which one attempt of a flow makes and records its calls.

    The author of a flow sees only `context`. Callboard's own code is given this object, or gets it
    from a `Context` with `running_flow`.
    """

    def __init__(
        self,
        request: RunFlow,
        recorder: Recorder,
        resolution: Resolution,
        flow: Flow,
        code: Code,
        nursery: trio.Nursery,
    ) -> None:
        assert request.intent.job is not None
        self.job: Job = request.intent.job
        self.request, self.recorder, self.resolution = request, recorder, resolution
        self.id = request.intent.id
        self.task = unpack(request.intent.input)
        self.model = self.job.model if self.job.pinned_model else flow.model or self.job.model
        self.workspace = Workspace(self.job.workspace)
        self.nursery = nursery
        """Runs the calls that nobody awaits yet. It is cancelled when the flow ends."""
        self.pipeline = CallPipeline(recorder, self.job, resolution)
        self.caller = Caller(self, code, flow.relays)
        self.context = Context(self)
        self._keyed: dict[str, tuple[str, Handle]] = {}

    def call(self, call: CallRequest) -> Handle:
        """Return the handle of a call, which has not started yet."""
        prepared = self.caller.prepare(call)
        intent = prepared.intent

        async def work() -> CallResult:
            return unwrap(intent, await prepared.run(), call.output)

        return self.deduplicate(call.key, intent.digest, Handle(intent.id, intent.target, work))

    def deduplicate(self, key: str, fingerprint: str, handle: Handle) -> Handle:
        """Return the first handle that was given `key`, or `handle` if the key is empty."""
        if not key:
            return handle
        first, handle = self._keyed.setdefault(key, (fingerprint, handle))
        if first != fingerprint:
            raise FlowReplayMismatch(
                f"The key {key!r} was given to two different calls. Give each call its own key."
            )
        return handle

    @cached_property
    def background(self) -> Background:
        return Background(self)

    @property
    def uses_background(self) -> bool:
        """Whether the flow or one of its tools has accessed `background`."""
        return "background" in vars(self)

    @cached_property
    def surfaces(self) -> Surfaces:
        return Surfaces(self.recorder, self.job.conversation)

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.recorder, self.job.workspace)
