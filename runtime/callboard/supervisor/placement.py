"""Finding a node for a task, and saying so while there is none."""

import os

from callboard_actors.core import Node
from callboard_actors.core.nodes.pool import CALLER, NodePool, waiting_reason

from .task_tree import LiveTask


async def place_flow(pool: NodePool, entry: LiveTask) -> Node:
    """Like `place`. Code with packages of its own is kept off the workers that others share."""
    job = entry.intent.job
    assert job
    resolution = await entry.tree.book.resolution(job.resolution)
    node = await place(pool, entry, job.placement)
    codes = [job.code] if job.code else [f.code for f in resolution.flows if f.id == job.flow.id]
    codes += (tool.code for tool in resolution.tools if tool.in_flow and tool.code)
    sites = sorted({os.path.basename(code.site)[:8] for code in codes if code.site})
    if not sites or node.machine or job.placement:
        return node
    return node.model_copy(update={"name": "-".join([node.name, *sites])})


async def place(pool: NodePool, entry: LiveTask, placement: str) -> Node:
    """The node for a flow, or the worker on whose machine a tool runs. Waits until one has joined.

    A top-level task stays on the supervisor's machine unless it is placed. Raises `Gone` if there
    is no such node and none can join.
    """
    if placement == CALLER:
        near, placement = entry.parent and entry.parent.node, ""
        if near and not pool.has_left(near):
            return near
    on_supervisor_machine = not (placement or entry.parent)
    try:
        while (node := pool.choose(placement, on_supervisor_machine=on_supervisor_machine)) is None:
            if not entry.unplaced:
                entry.unplaced = waiting_reason(placement)
                entry.mark("unplaced", entry.unplaced)
            await pool.wait_for_change()
    finally:
        entry.unplaced = ""
    return node
