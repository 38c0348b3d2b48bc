"""How a call's outcome reaches a flow: as a `CallResult`, or as a typed error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, get_args

from callboard_bus import CallboardError, CodecError, RemoteError
from callboard_bus.codec import pack, unpack
from callboard_bus.errors import SIGNS_OF_ASYNCIO, unwrap_group

from ..execution.serialization import as_text, jsonable, text_of
from ..protocol.tasks import Outcome, Reason, failure


@dataclass(frozen=True)
class CallResult:
    """What a call gave. A child's other outputs read as attributes or as items."""

    answer: Any
    """An agent's or a flow's answer. For a tool, its value as text."""
    value: Any
    """What a tool returned, or a typed answer. Otherwise the same as `answer`."""
    handle: str = ""
    """The task's id."""
    target: str = ""
    model: str = ""
    index: int | None = None
    """Its position among the calls that were gathered."""
    outputs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def response_text(self) -> str:
        return text_of(self.answer)

    @property
    def output(self) -> Any:
        return self.value

    @property
    def workflow_state(self) -> Any:
        return self.outputs.get("workflow_state") or self.outputs.get("workflow") or {}

    def __getattr__(self, name: str) -> Any:
        if name in (outputs := vars(self).get("outputs", {})):
            return outputs[name]
        raise AttributeError(f"the result has no output {name!r}; it has {['answer', *outputs]}")

    def __getitem__(self, name: str) -> Any:
        return self.answer if name == "answer" else self.outputs[name]

    def __contains__(self, name: str) -> bool:
        return name == "answer" or name in self.outputs

    def get(self, name: str, default: Any = None) -> Any:
        return self.answer if name == "answer" else self.outputs.get(name, default)

    def __str__(self) -> str:
        return self.response_text


class FlowOutcome(CallboardError):
    """A call did not give a result. `handle` is its task's id, and `reason` a short code."""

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
        """Something that cannot safely be repeated may or may not have happened."""
        self.causes: tuple[str, ...] = (handle,) if handle else ()

    def blame(self, errors: Sequence["FlowOutcome"]) -> None:
        """Say that this error comes of those, so that a resume can take them up."""
        self.causes = tuple(cause for error in errors for cause in error.causes)
        self.uncertain = any(error.uncertain for error in errors)
        self.details |= {
            key: error.details[key]
            for key in ("limit", "misconfigured")  # What the person has to put right.
            for error in errors
            if key in error.details
        }


class CallFailed(FlowOutcome):
    """The callee raised, timed out or could not be reached."""


class CallCancelled(FlowOutcome):
    default_reason = "cancelled"


class CallInterrupted(FlowOutcome):
    """The callee's node died every time that it was tried."""

    default_reason = "interrupted"


class CallRefused(FlowOutcome):
    """A hook, the approval policy or the user said no."""

    default_reason = "refused"


class TaskStateUncertain(FlowOutcome):
    """The call started and its outcome is unknown. It is not run again unless a person says so."""

    default_reason = "lost"


class FlowTargetUnknown(FlowOutcome):
    default_reason = "unknown_target"


class FlowLimitExceeded(FlowOutcome):
    default_reason = "limit"


class FlowReplayMismatch(FlowOutcome):
    default_reason = "mismatch"


class GatherFailed(FlowOutcome):
    """Some of the gathered calls failed. `results` has every call's result or error, in order."""

    def __init__(self, results: Sequence[Any]) -> None:
        self.results = list(results)
        errors = [result for result in results if isinstance(result, FlowOutcome)]
        super().__init__(f"{len(errors)} of {len(results)} calls failed; the first: {errors[0]}")
        self.blame(errors)


class FlowStall(FlowOutcome):
    """The flow cannot go on. `stall` is a code of its author's choosing."""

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


_ERRORS: dict[Reason, type[FlowOutcome]] = {
    cls.default_reason: cls
    for cls in (
        CallCancelled,
        CallInterrupted,
        CallRefused,
        TaskStateUncertain,
        FlowTargetUnknown,
        FlowLimitExceeded,
        FlowReplayMismatch,
    )
}


def error_of(outcome: Outcome, handle: str) -> FlowOutcome:
    """The error that a flow is given for an outcome other than `done`."""
    error: FlowOutcome
    if outcome.reason == "stall":
        about = {key: outcome.details.get(key) for key in ("predicate", "observed")}
        stall, step = outcome.details.get("stall", ""), outcome.details.get("step", "")
        error = FlowStall(stall, outcome.error, step=step, **about)
    else:
        cls = _ERRORS.get(outcome.reason, CallFailed)
        error = cls(outcome.error, reason=outcome.reason, details=outcome.details)
    error.handle, error.uncertain = handle, outcome.uncertain
    error.causes = (handle, *outcome.causes)
    if outcome.traceback:
        error.add_note(f"Remote traceback:\n{outcome.traceback.rstrip()}")
    return error


def status_of(result: object) -> str:
    """The status of the call that gave this result or error."""
    match result:
        case CallCancelled():
            return "cancelled"
        case TaskStateUncertain():
            return "lost"
        case FlowOutcome():
            return "failed"
    return "done"


_ON_TRIO = (
    ". Flows run on trio: put asyncio code in a tool, or in a plain function that calls "
    "`asyncio.run` and is given to `ctx.step`"
)


def failure_of(error: BaseException) -> Outcome:
    """The outcome of a flow or a step that raised `error`."""
    error = unwrap_group(error)
    if isinstance(error, BaseExceptionGroup):
        leaves = [unwrap_group(leaf) for leaf in error.exceptions]
        if all(isinstance(leaf, FlowOutcome) for leaf in leaves):
            error = GatherFailed(leaves)
    if isinstance(error, FlowOutcome):
        # A flow whose child was cancelled has failed: nobody cancelled the flow itself.
        is_its_own = error.reason != "cancelled" and error.reason in get_args(Reason)
        return failure(
            error.reason if is_its_own else "error",
            str(error),
            details=jsonable(content(error.details)),
            causes=error.causes,
            uncertain=error.uncertain,
        )
    remote = RemoteError.of(error)
    cause = error.__cause__ or error.__context__
    blame = cause if isinstance(cause, FlowOutcome) else FlowOutcome("")
    return failure(
        "error",
        str(remote) + _ON_TRIO * any(sign in str(error) for sign in SIGNS_OF_ASYNCIO),
        traceback=remote.traceback,
        causes=blame.causes,
        uncertain=blame.uncertain,
    )


def outcome_of(returned: Any) -> Outcome:
    """The outcome of a flow that returned text, a mapping with `answer`, a result, or data."""
    outputs: dict[str, Any]
    if isinstance(returned, CallResult):
        outputs = {**returned.outputs, "answer": returned.answer}
        if returned.value is not returned.answer:
            outputs["output"] = returned.value
    elif isinstance(returned, Mapping) and "answer" in returned:
        outputs = content(dict(returned))
    else:
        outputs = {"answer": "" if returned is None else content(returned)}
    try:
        return Outcome(value=pack(outputs, "the result"))
    except CodecError as error:
        return failure("error", str(error))


def result_of(outcome: Outcome, is_flow: bool, **about: Any) -> CallResult:
    value = unpack(outcome.value)
    if not is_flow:
        outputs = value if isinstance(value, dict) else outcome.details
        return CallResult(as_text(outcome), value, outputs=outputs, **about)
    answer = value.pop("answer")
    return CallResult(answer, value.get("output", answer), outputs=value, **about)


def content(value: Any) -> Any:
    """`value`, with each result inside it replaced by what it holds."""
    if isinstance(value, CallResult):
        return value.value
    if isinstance(value, FlowOutcome):
        return {"error": str(value)}
    if isinstance(value, dict):
        return {key: content(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(content, value))
    return value
