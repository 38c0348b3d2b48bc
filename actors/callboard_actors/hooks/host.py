"""The actor that runs hooks."""

import math
from functools import partial
from pathlib import Path

import outcome

from callboard_bus.errors import unwrap_group

from ..core import SystemActor, handler
from ..execution.call_context import CallContext
from ..execution.loader import CodeCache
from ..execution.run import explain, run
from ..execution.subprocesses import watch_subprocesses
from ..protocol.hooks import HookReply, read_reply
from .dispatch import RunHook
from .hook import declared_hook


class HookHost(SystemActor):
    """Serves one plugin's hooks in one workspace, on a node apart from Python tools."""

    kind = "hook"
    concurrency = math.inf

    def __init__(self, workspace: str) -> None:
        self._workspace = Path(workspace)
        self._shelf = CodeCache(declared_hook)

    async def on_start(self) -> None:
        watch_subprocesses()

    @handler
    async def run_hook(self, message: RunHook) -> HookReply:
        declaration = await self._shelf.get(message.code)
        work = partial(declaration.function, message.event)
        result = await run(
            work, declaration.loop, CallContext(self._workspace, "", message.overlay)
        )
        if not isinstance(result, outcome.Error):
            return read_reply(result.unwrap())
        error = unwrap_group(result.error)
        # With an errno it is the system that refused the hook, not the hook that refused the call.
        if isinstance(error, PermissionError) and error.errno is None:
            return HookReply(decision="deny", reason=str(error))
        return HookReply(failure=explain(error, declaration.loop))
