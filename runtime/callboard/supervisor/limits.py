"""Whether a call fits within the limits of its tree and of the flows above it. No I/O."""

from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.tasks import FLOWS, Intent, Outcome, failure

from .task_tree import LiveTask, TaskTree

_NOTHING = Usage()


def exceeded(name: str, most: float, by: str = "the task") -> Outcome:
    error = f"{by} has reached its limit of {name}={most:g}"
    return failure("limit", error, details={"limit": name, "value": most})


def spent(tree: TaskTree) -> Outcome | None:
    """Why the whole tree may pay for no further model turn, if it may not."""
    usage, limits = tree.usage.get(tree.id, _NOTHING), tree.limits
    if limits.tokens and usage.tokens >= limits.tokens:
        return exceeded("tokens", limits.tokens)
    if limits.cost and (usage.cost or 0) >= limits.cost:
        return exceeded("cost", limits.cost)
    return None


def refusal(parent: LiveTask, intent: Intent) -> Outcome | None:
    """Why this one call may not be made, if it may not."""
    tree = parent.tree
    if intent.kind in FLOWS:
        if parent.depth >= tree.limits.depth:
            return exceeded("depth", tree.limits.depth)
        if intent.by_model and tree.descendants >= tree.limits.descendants:
            return exceeded("descendants", tree.limits.descendants)
    elif intent.kind != "model":
        return None
    for flow in parent.ancestry():
        if flow.cap and (outcome := _over_cap(flow, parent, intent)):
            return outcome
    return None


def _over_cap(flow: LiveTask, parent: LiveTask, intent: Intent) -> Outcome | None:
    cap, who = flow.cap, f"the flow {flow.intent.target}"
    assert cap is not None
    if intent.kind != "model":
        too_deep = 0 < cap.depth <= parent.depth - flow.depth
        return exceeded("max_depth", cap.depth, who) if too_deep else None
    usage = flow.tree.usage.get(flow.intent.id, _NOTHING)
    if 0 < cap.tokens <= usage.tokens:
        return exceeded("budget_tokens", cap.tokens, who)
    if cap.calls:
        running = sum(entry.intent.kind == "model" for entry in flow.family())
        if usage.calls + running >= cap.calls:
            return exceeded("max_model_calls", cap.calls, who)
    return None


def charge(step: LiveTask, usage: Usage) -> None:
    totals = step.tree.usage
    for flow in step.parent.ancestry() if step.parent else ():
        totals[flow.intent.id] = totals.get(flow.intent.id, _NOTHING) + usage
