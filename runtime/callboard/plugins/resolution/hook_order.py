"""Sorts hooks into the order in which they run."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from callboard_actors.protocol.specs import HookSpec

from ..records import PluginError


def order_hooks(hooks: Sequence[HookSpec]) -> tuple[HookSpec, ...]:
    """Sort hooks by `before` and `after`, and otherwise keep the given order.

    A constraint that names an absent hook, or a hook of another event, has no effect. Raise
    `PluginError` if the constraints form a cycle.
    """
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for index, hook in enumerate(hooks):
        sorter.add(index)
        for other_index, other in enumerate(hooks if hook.before or hook.after else ()):
            if other.event == hook.event and other.id in hook.after:
                sorter.add(index, other_index)
            if other.event == hook.event and other.id in hook.before:
                sorter.add(other_index, index)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " before ".join(hooks[index].id for index in error.args[1])
        message = f"The hooks form a cycle: {cycle}. Remove one `before` or `after`."
        raise PluginError.of("hook_cycle", message) from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heappush(ready, index)
        first = heappop(ready)
        ordered.append(hooks[first])
        sorter.done(first)
    return tuple(ordered)
