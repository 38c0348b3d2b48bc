"""Hook events, the replies of hooks, and the merging of those replies into a verdict.

Merging only adds. A later reply never removes a refusal, a context, a note or a check.
"""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import ValidationError

from callboard_bus import Data
from callboard_bus.codec import explain

from .specs import HookSpec

GUARDED = ("tool_call", "prompt_submit", "before_model")
"""The events that a hook may refuse, and that a failed hook also refuses."""

REFUSABLE = (*GUARDED, "stop")

EVENTS = (
    *REFUSABLE,
    "answer",
    "tool_result",
    "tool_batch",
    "after_model",
    "session_start",
    "session_end",
    "subagent_start",
    "subagent_stop",
    "pre_compact",
    "error",
)


class HookEvent(Data):
    """The argument of a hook. Each hook receives its own copy, so changing it has no effect."""

    event: str
    """The name of the event, such as `tool_call`."""
    session_id: str = ""
    turn_id: str = ""
    """The id of the task in which the event happened."""
    cwd: str = ""
    """The folder of the workspace."""
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    """The arguments as the tool receives them, including defaults."""
    prompt: str = ""
    payload: dict[str, Any] = {}
    """Further data, which depends on the event."""
    answer: str = ""


class AnswerCheck(Data):
    """The result of a check that an `answer` hook made."""

    passed: bool
    text: str = ""


class HookReply(Data):
    """The reply of one hook. If the hook gave no usable reply, only `failure` is set."""

    decision: Literal["allow", "deny"] = "allow"
    reason: str = ""
    additional_context: str = ""
    note: str = ""
    check: AnswerCheck | None = None
    answer: str | None = None
    failure: str = ""
    ignored: tuple[str, ...] = ()
    """The returned keys that Callboard does not know."""


class Verdict(Data):
    """The merged replies of all the hooks of one event."""

    refused: bool = False
    """True if the action must not happen, because a hook refused it or a guard failed."""
    broken: bool = False
    """True if a guard failed and no hook chose to refuse."""
    hook: str = ""
    """The id of the hook that refused or failed."""
    reason: str = ""
    """An explanation for a model or a user, which names that hook."""
    context: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    checks: tuple[AnswerCheck, ...] = ()
    answer: str | None = None
    """The revised answer, if a hook revised it."""
    warnings: tuple[str, ...] = ()


_KEYS = ("decision", "reason", "additional_context", "note", "check", "answer")


def read_reply(returned: object) -> HookReply:
    """Convert a hook's return value to a reply. An unclear value is a failure, never consent."""
    if returned is None:
        return HookReply()
    expected = f"return None, or a mapping with any of {', '.join(_KEYS)}"
    if not isinstance(returned, Mapping):
        return HookReply(failure=f"it returned a {type(returned).__name__}; {expected}")
    known = {key: returned[key] for key in _KEYS if returned.get(key) is not None}
    ignored = tuple(str(key) for key in returned if key not in _KEYS)
    if ignored and known.keys() <= {"reason"}:  # Most likely a misspelled `decision`.
        return HookReply(failure=f"it returned the unknown key {ignored[0]!r}; {expected}")
    if isinstance(known.get("decision"), str):
        known["decision"] = known["decision"].lower()
    try:
        return HookReply(**known, ignored=ignored)
    except ValidationError as error:
        return HookReply(failure=f"what it returned is not valid: {explain(error)}")


def merge(verdict: Verdict, hook: HookSpec, reply: HookReply) -> Verdict:
    """Return `verdict` with one more reply. The first refusal is kept, and overrides a failure."""
    change: dict[str, Any] = {}
    warnings = [f"The hook {hook.id} returned the unknown key {key!r}." for key in reply.ignored]
    if reply.failure:
        warnings.append(f"The hook {hook.id} is broken: {reply.failure}")
        if hook.event in GUARDED and hook.fail_closed and not verdict.refused:
            change.update(refused=True, broken=True, hook=hook.id, reason=warnings[-1])
    elif reply.decision == "deny":
        if hook.event not in REFUSABLE:
            warnings.append(f"The hook {hook.id} said deny, but {hook.event} cannot be refused.")
        elif verdict.broken or not verdict.refused:
            reason = f"The hook {hook.id} refused: {reply.reason or 'it gave no reason'}"
            change.update(refused=True, broken=False, hook=hook.id, reason=reason)
    if reply.additional_context:
        change["context"] = (*verdict.context, reply.additional_context)
    if hook.event == "answer":
        if reply.note:
            change["notes"] = (*verdict.notes, reply.note)
        if reply.check:
            change["checks"] = (*verdict.checks, reply.check)
        if reply.answer is not None:
            change["answer"] = reply.answer
    elif reply.note or reply.check or reply.answer is not None:
        warnings.append(f"The hook {hook.id} returned what only an answer hook may.")
    if warnings:
        change["warnings"] = (*verdict.warnings, *warnings)
    return verdict.model_copy(update=change) if change else verdict
