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
    """Runs one plugin's hooks for one workspace, on a different node from Python tools."""

    kind = "hook"
    concurrency = math.inf

    def __init__(self, workspace: str) -> None:
        self._workspace = Path(workspace)
        self._declarations = CodeCache(declared_hook)

    async def on_start(self) -> None:
        watch_subprocesses()

    @handler
    async def run_hook(self, message: RunHook) -> HookReply:
        declaration = await self._declarations.get(message.code)
        work = partial(declaration.function, message.event)
        result = await run(
            work, declaration.loop, CallContext(self._workspace, "", message.overlay)
        )
        if not isinstance(result, outcome.Error):
            return read_reply(result.unwrap())
        error = unwrap_group(result.error)
        # A hook denies a call by raising PermissionError. One with an errno comes from the OS.
        if isinstance(error, PermissionError) and error.errno is None:
            return HookReply(decision="deny", reason=str(error))
        return HookReply(failure=explain(error, declaration.loop))
