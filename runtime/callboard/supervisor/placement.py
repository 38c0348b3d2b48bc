"""Chooses the node for a flow or a placed tool, and records the wait while there is none."""

import os
from collections.abc import Callable

from callboard_actors.core import Node
from callboard_actors.core.nodes.pool import CALLER, NodePool, Slot
from callboard_actors.protocol.specs import Resolution
from callboard_actors.protocol.tasks import Job

from .task_tree import LiveTask


async def acquire_node(
    pool: NodePool, task: LiveTask, placement: str, on_leaving: Callable[[], None] | None = None
) -> Slot:
    """Return a slot on a node that fits `placement`, waiting for a machine to join if necessary.

    A top-level task stays on the supervisor's machine unless it is placed. Raises `Gone` if there
    is no such node and no machine can join.
    """
    if placement == CALLER:
        near, placement = task.parent and task.parent.run and task.parent.run.slot, ""
        if near and not near.is_leaving:
            return pool.hold(near.node, on_leaving)
    return await pool.acquire(
        placement,
        on_wait=lambda reason: task.record("unplaced", reason),
        on_leaving=on_leaving,
        on_supervisor_machine=not (placement or task.parent),
    )


def private_node(node: Node, job: Job, resolution: Resolution) -> Node | None:
    """Return a separate node for a flow whose code has its own packages, or None if it has none.

    Those packages must not be imported into a worker that other flows share.
    """
    codes = [job.code] if job.code else [f.code for f in resolution.flows if f.id == job.flow.id]
    codes += (tool.code for tool in resolution.tools if tool.in_flow and tool.code)
    sites = sorted({os.path.basename(code.site)[:8] for code in codes if code.site})
    if not sites or node.machine or job.placement:
        return None
    return node.model_copy(update={"name": "-".join([node.name, *sites])})
