"""The errors that a flow receives when a call has no result."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from callboard_bus import CallboardError

from ..protocol.tasks import Reason


class FlowOutcome(CallboardError):
    """The base class of the errors that a call raises when it has no result.

    `reason` is a short code, `details` is a dict of further data, and `handle` is the id of the
    call's task.

        try:
            await ctx.call("measure", {"sample": "north"})
        except FlowOutcome as error:
            return f"No measurement ({error.reason}): {error}"
    """

    default_reason: ClassVar[Reason] = "error"

    def __init__(
        self,
        message: str,
        *,
        reason: Reason = "",
        details: Mapping[str, Any] | None = None,
        handle: str = "",
        uncertain: bool = False,
    ) -> None:
        super().__init__(message)
        self.reason: Reason = reason or self.default_reason
        self.details = dict(details or {})
        self.handle = handle
        self.uncertain = uncertain
        """True if an action that is not safe to repeat may or may not have happened."""
        self.causes: tuple[str, ...] = (handle,) if handle else ()

    def set_causes(self, errors: Sequence["FlowOutcome"]) -> None:
        """Record that `errors` caused this error, so that a resume can retry their calls."""
        self.causes = tuple(cause for error in errors for cause in error.causes)
        self.uncertain = any(error.uncertain for error in errors)
        self.details |= {
            key: error.details[key]
            for key in ("limit", "misconfigured")  # The user has to correct these.
            for error in errors
            if key in error.details
        }


class CallFailed(FlowOutcome):
    """The callee raised, timed out, could not be reached, or was given invalid arguments."""


class CallCancelled(FlowOutcome):
    """The call was cancelled. The flow that made it was not."""

    default_reason = "cancelled"


class CallInterrupted(FlowOutcome):
    """The callee's node crashed on every attempt."""

    default_reason = "interrupted"


class CallRefused(FlowOutcome):
    """A hook, the approval policy or the user refused the call."""

    default_reason = "refused"


class TaskStateUncertain(FlowOutcome):
    """The call started, and its outcome is unknown. It runs again only if the user asks for it."""

    default_reason = "lost"


class FlowTargetUnknown(FlowOutcome):
    """No flow, subagent, tool or agent has the name that was called."""

    default_reason = "unknown_target"


class FlowLimitExceeded(FlowOutcome):
    """A limit was reached, such as the limit on depth, turns or tokens."""

    default_reason = "limit"


class FlowReplayMismatch(FlowOutcome):
    """A replay made a different call from the recorded one, or two calls had the same key."""

    default_reason = "mismatch"


class GatherFailed(FlowOutcome):
    """Some gathered calls failed. `results` holds the result or error of every call, in order."""

    def __init__(self, results: Sequence[Any]) -> None:
        self.results = list(results)
        errors = [result for result in results if isinstance(result, FlowOutcome)]
        super().__init__(f"{len(errors)} of {len(results)} calls failed; the first: {errors[0]}")
        self.set_causes(errors)


class FlowStall(FlowOutcome):
    """The error that a flow raises when it cannot continue.

    `stall` is a short code that the flow's author chooses. `step` names the step that stalled,
    `predicate` is the condition that it needed, and `observed` is what it found.

        raise FlowStall("no_data", "The survey returned no rows.", step="measure", observed=0)
    """

    default_reason = "stall"

    def __init__(
        self,
        stall: str,
        message: str = "",
        *,
        step: str = "",
        predicate: Any = None,
        observed: Any = None,
    ) -> None:
        self.stall, self.step, self.predicate, self.observed = stall, step, predicate, observed
        details = {"stall": stall, "step": step, "predicate": predicate, "observed": observed}
        super().__init__(message or stall, details=details)
