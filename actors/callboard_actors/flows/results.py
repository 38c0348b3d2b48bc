"""`CallResult`, and the conversions between stored outcomes and the results or errors of calls.

Plugins import this module as `clio_agent.flows.outcomes`, so every class of `errors` must remain
importable from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from callboard_bus import CodecError, RemoteError
from callboard_bus.codec import pack, unpack
from callboard_bus.errors import ASYNCIO_ERROR_MESSAGES, unwrap_group

from ..execution.serialization import as_text, jsonable, text_of
from ..protocol.tasks import Outcome, Reason, failure
from .errors import (
    CallCancelled,
    CallFailed,
    CallInterrupted,
    CallRefused,
    FlowLimitExceeded,
    FlowOutcome,
    FlowReplayMismatch,
    FlowStall,
    FlowTargetUnknown,
    GatherFailed,
    TaskStateUncertain,
)


@dataclass(frozen=True)
class CallResult:
    """The result of a call. The callee's other outputs can be read as attributes or as items.

    result = await ctx.call("council", "Which site is best?")
    print(result.answer, result.answers, result["answers"])
    """

    answer: Any
    """The answer of an agent or a flow. For a tool, it is the returned value as text."""
    value: Any
    """The value that a tool returned, or a typed answer. Otherwise it equals `answer`."""
    handle: str = ""
    """The id of the call's task."""
    target: str = ""
    """The name of the flow, agent or tool that was called."""
    model: str = ""
    """The model that the flow or agent ran with."""
    index: int | None = None
    """The position of the call among those that were gathered."""
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """The callee's other outputs, by name."""

    @property
    def response_text(self) -> str:
        """The answer as text."""
        return text_of(self.answer)

    @property
    def output(self) -> Any:
        """The same as `value`."""
        return self.value

    @property
    def workflow_state(self) -> Any:
        """The output `workflow_state`, or else the statuses of a workflow's steps, or else `{}`."""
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
        """Return the output `name`, or `default` if there is no such output."""
        return self.answer if name == "answer" else self.outputs.get(name, default)

    def __str__(self) -> str:
        return self.response_text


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
    """Return the error that a flow receives for an outcome whose status is not `done`."""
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
    """Return the status of the call that produced this result or error."""
    match result:
        case CallCancelled():
            return "cancelled"
        case TaskStateUncertain():
            return "lost"
        case FlowOutcome():
            return "failed"
    return "done"


_ASYNCIO_HINT = (
    ". Flows run on trio: put asyncio code in a tool, or in a plain function that calls "
    "`asyncio.run` and is given to `ctx.step`"
)


def failure_of(error: BaseException) -> Outcome:
    """Return the outcome of a flow or a step that raised `error`."""
    error = unwrap_group(error)
    if isinstance(error, BaseExceptionGroup):
        leaves = [unwrap_group(leaf) for leaf in error.exceptions]
        if all(isinstance(leaf, FlowOutcome) for leaf in leaves):
            error = GatherFailed(leaves)
    if isinstance(error, FlowOutcome):
        # A flow whose child was cancelled has failed: nobody cancelled the flow itself.
        keeps_reason = error.reason != "cancelled" and error.reason in get_args(Reason)
        return failure(
            error.reason if keeps_reason else "error",
            str(error),
            details=jsonable(content(error.details)),
            causes=error.causes,
            uncertain=error.uncertain,
        )
    remote = RemoteError.of(error)
    cause = error.__cause__ or error.__context__
    origin = cause if isinstance(cause, FlowOutcome) else FlowOutcome("")
    used_asyncio = any(sign in str(error) for sign in ASYNCIO_ERROR_MESSAGES)
    return failure(
        "error",
        str(remote) + (_ASYNCIO_HINT if used_asyncio else ""),
        traceback=remote.traceback,
        causes=origin.causes,
        uncertain=origin.uncertain,
    )


def outcome_of(returned: Any) -> Outcome:
    """Return the outcome of a flow that returned text, data, a result or a mapping of outputs."""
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
    """Return the result for an outcome whose status is `done`."""
    value = unpack(outcome.value)
    if not is_flow:
        outputs = value if isinstance(value, dict) else outcome.details
        return CallResult(as_text(outcome), value, outputs=outputs, **about)
    answer = value.pop("answer")
    return CallResult(answer, value.get("output", answer), outputs=value, **about)


def content(value: Any) -> Any:
    """Return `value` with each nested result replaced by its value, and each error by a dict."""
    if isinstance(value, CallResult):
        return value.value
    if isinstance(value, FlowOutcome):
        return {"error": str(value)}
    if isinstance(value, dict):
        return {key: content(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(content, value))
    return value
