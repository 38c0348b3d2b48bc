"""Plugins written into a test's folder, and ways to watch what they do."""

import shutil
from pathlib import Path

from callboard_actors.protocol.specs import Code, ToolSpec
from callboard_actors.protocol.tools import Execute
from callboard_actors.tools.routing import host_for
from tests.support import eventually

FILE = "ai.iowarp.clio/sample.py"


def install(sample, root):
    """Make a plugin of the file `sample`, and return the function that addresses its names."""
    (root / FILE).parent.mkdir(parents=True)
    shutil.copy(sample, root / FILE)
    return lambda name, site="": Code(root=str(root), file=FILE, name=name, site=site)


async def execute(system, spec: ToolSpec, workspace, /, **arguments):
    host = await host_for(system, spec, (), str(workspace))
    call = Execute(
        tool=spec.name, code=spec.code, arguments=arguments, key="k1", workspace=str(workspace)
    )
    return await host.ask(call, until_stopped=True)


async def number_in(path: Path):
    return int(await eventually(lambda: path.exists() and path.read_text()))
