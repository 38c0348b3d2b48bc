"""The order in which hooks run."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from callboard_actors.protocol.specs import HookSpec

from ..records import PluginError


def order_hooks(hooks: Sequence[HookSpec]) -> tuple[HookSpec, ...]:
    """Keep the given order as far as `before` and `after` allow. Raises `PluginError` on a cycle.

    A constraint on a hook that is absent, or that runs on another event, has no effect.
    """
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for index, hook in enumerate(hooks):
        sorter.add(index)
        for place, other in enumerate(hooks if hook.before or hook.after else ()):
            if other.event == hook.event and other.id in hook.after:
                sorter.add(index, place)
            if other.event == hook.event and other.id in hook.before:
                sorter.add(place, index)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " before ".join(hooks[index].id for index in error.args[1])
        message = f"No order of hooks can put {cycle}. Drop one `before` or `after`."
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
