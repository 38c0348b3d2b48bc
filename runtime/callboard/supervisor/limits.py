"""Checks a call against the limits of its tree and of the flows above it. This does no I/O."""

from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.messages import SetLimits
from callboard_actors.protocol.tasks import FLOWS, Intent, Outcome, failure

from .task_tree import LiveTask, TaskTree

_NOTHING = Usage()


def exceeded(name: str, limit: float, by: str = "the task") -> Outcome:
    error = f"{by} has reached its limit of {name}={limit:g}"
    return failure("limit", error, details={"limit": name, "value": limit})


def spent(tree: TaskTree) -> Outcome | None:
    """Return the failure of a tree that may pay for no further model turn, or None."""
    usage, limits = tree.usage.get(tree.id, _NOTHING), tree.limits
    if limits.tokens and usage.tokens >= limits.tokens:
        return exceeded("tokens", limits.tokens)
    if limits.cost and (usage.cost or 0) >= limits.cost:
        return exceeded("cost", limits.cost)
    return None


def refusal(parent: LiveTask, intent: Intent) -> Outcome | None:
    """Return the failure of a call that would exceed a limit, or None."""
    tree = parent.tree
    if intent.kind in FLOWS:
        if parent.depth >= tree.limits.depth:
            return exceeded("depth", tree.limits.depth)
        if intent.by_model and tree.descendants >= tree.limits.descendants:
            return exceeded("descendants", tree.limits.descendants)
    elif intent.kind != "model":
        return None
    for flow in parent.ancestry():
        own = flow.run and flow.run.limits
        if own and (outcome := _over_own_limits(flow, own, parent, intent)):
            return outcome
    return None


def _over_own_limits(
    flow: LiveTask, own: SetLimits, parent: LiveTask, intent: Intent
) -> Outcome | None:
    who = f"the flow {flow.intent.target}"
    if intent.kind != "model":
        too_deep = 0 < own.depth <= parent.depth - flow.depth
        return exceeded("max_depth", own.depth, who) if too_deep else None
    usage = flow.tree.usage.get(flow.intent.id, _NOTHING)
    if 0 < own.tokens <= usage.tokens:
        return exceeded("budget_tokens", own.tokens, who)
    if own.calls:
        running = sum(task.intent.kind == "model" for task in flow.family())
        if usage.calls + running >= own.calls:
            return exceeded("max_model_calls", own.calls, who)
    return None


def charge(step: LiveTask, usage: Usage) -> None:
    """Add the usage of a model turn to every flow above it."""
    totals = step.tree.usage
    for flow in step.parent.ancestry() if step.parent else ():
        totals[flow.intent.id] = totals.get(flow.intent.id, _NOTHING) + usage
