"""From a class or a flow's id to where its code is, so that another node can load it."""

import inspect
import sys
from pathlib import Path

from callboard_bus.messages import wire_name

from ..machine.edge import local_path
from ..machine.loading import PRIVATE
from ..tasks import builtin_ids
from ..tasks.resolution import Code, Resolution
from .outcomes import FlowTargetUnknown


def code_of(resolution: Resolution, flow: str) -> Code:
    for spec in resolution.flows:
        if spec.id == flow:
            return spec.code
    flows = ", ".join(spec.id for spec in resolution.flows)
    raise FlowTargetUnknown(f"there is no flow {flow!r}. Flows: {flows}")


def locate(cls: type, near: Code | None = None) -> Code:
    """Where another node finds a class of the user's program, or of the plugin that has `near`."""
    if id := builtin_ids.IDS.get(wire_name(cls)):
        return Code(root="", file=id, name="")
    module, _, name = wire_name(cls).partition(":")
    if "<" in name:
        raise TypeError(
            f"{name} is defined inside a function, so the node that runs it cannot import it: "
            "move it to the top level of its module"
        )
    if near is None or not module.startswith(PRIVATE):
        return Code(root="", file=module, name=name)
    file = Path(inspect.getfile(sys.modules[module])).relative_to(local_path(near.root))
    return Code(root=near.root, file=file.as_posix(), name=name, site=near.site)
