"""The actor that runs hooks."""

import math
from functools import partial
from pathlib import Path

import outcome

from callboard_bus.errors import sole

from ..core import SystemActor, handler
from ..tools.current import Call
from ..tools.running import explain, run
from ..tools.shelf import Shelf
from ..tools.subprocesses import watch_subprocesses
from .declare import declared_hook
from .firing import RunHook
from .verdict import Reply, read_reply


class HookHost(SystemActor):
    """Serves one plugin's hooks in one workspace, on a node apart from Python tools."""

    kind = "hook"
    concurrency = math.inf

    def __init__(self, workspace: str) -> None:
        self._workspace = Path(workspace)
        self._shelf = Shelf(declared_hook)

    async def on_start(self) -> None:
        watch_subprocesses()

    @handler
    async def run_hook(self, message: RunHook) -> Reply:
        declaration = await self._shelf.get(message.code)
        work = partial(declaration.function, message.event)
        result = await run(work, declaration.loop, Call(self._workspace, "", message.overlay))
        if not isinstance(result, outcome.Error):
            return read_reply(result.unwrap())
        error = sole(result.error)
        # With an errno it is the system that refused the hook, not the hook that refused the call.
        if isinstance(error, PermissionError) and error.errno is None:
            return Reply(decision="deny", reason=str(error))
        return Reply(failure=explain(error, declaration.loop))
