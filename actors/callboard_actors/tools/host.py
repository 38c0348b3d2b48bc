"""The actor that runs Python tools."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import outcome
import trio

from callboard_bus import CodecError
from callboard_bus.codec import MAX_BYTES, pack

from ..core import SystemActor, handler
from ..execution.call_context import CallContext
from ..execution.decorators import Loop, name_of
from ..execution.loader import CodeCache, CodeUnavailable
from ..execution.run import explain, run, traceback_of
from ..execution.subprocesses import watch_subprocesses
from ..protocol.specs import Code
from ..protocol.tools import Check, Execute, InvalidArguments, Preview, ToolResult
from .tool import ToolDeclaration, declared_tool

PREVIEW_SECONDS = 10

_as_path = lru_cache(maxsize=64)(Path)


class ToolHost(SystemActor):
    """The actor that runs one plugin's tools in one workspace. Each message names the code."""

    kind = "tool"
    concurrency = math.inf
    cancel_timeout = math.inf
    """The seconds to wait for a cancelled tool to end. See `execution.run`."""

    def __init__(self, workspace: str = "") -> None:
        self._workspace = workspace
        self._declarations = CodeCache(as_tool)

    async def on_start(self) -> None:
        watch_subprocesses()

    async def find(self, code: Code) -> ToolDeclaration:
        """Return the declaration of the tool at `code`, or raise CodeUnavailable."""
        return await self._declarations.get(code)

    @handler
    async def check(self, message: Check) -> dict[str, Any]:
        declaration = await self.find(_code_of(message))
        return declaration.normalize(message.arguments)

    @handler
    async def preview(self, message: Preview) -> ToolResult:
        with trio.move_on_after(PREVIEW_SECONDS):
            return await self._run(message, attrgetter("preview"), key="")
        return ToolResult(error=f"it took over {PREVIEW_SECONDS} s", fault="timeout")

    @handler
    async def execute(self, message: Execute) -> ToolResult:
        return await self._run(message, attrgetter("function"), message.key)

    async def _run(
        self, message: Execute | Preview, pick: Callable[[ToolDeclaration], Any], key: str
    ) -> ToolResult:
        try:
            declaration = await self.find(_code_of(message))
            work = partial(pick(declaration), **declaration.check(message.arguments))
        except Exception as error:
            return _failure(error)
        call = CallContext(_as_path(message.workspace or self._workspace), key, message.overlay)
        result = await run(work, declaration.loop, call, self.cancel_timeout)
        if isinstance(result, outcome.Error):
            return _failure(result.error, declaration.loop)
        return _success(message.tool, result.unwrap())


def as_tool(function: Any) -> ToolDeclaration:
    """Return the declaration of `function`, or that of a bare `@tool`, without changing it."""
    return declared_tool(function) or ToolDeclaration(function, name_of(function))


def _code_of(message: Check | Execute | Preview) -> Code:
    if message.code is None:
        raise CodeUnavailable(f"The call of {message.tool} lacks `code`: pass its ToolSpec's.")
    return message.code


def _success(name: str, value: Any) -> ToolResult:
    small = type(value) is str and len(value) < MAX_BYTES // 8
    if not (small or value is None or type(value) in (bool, int, float)):
        try:
            pack(value, "result")
        except CodecError as error:
            return ToolResult(error=f"{name} ran, but its {error}", fault="tool")
    return value if isinstance(value, ToolResult) else ToolResult(value=value)


def _failure(error: BaseException, loop: Loop | None = None) -> ToolResult:
    if isinstance(error, InvalidArguments):
        return ToolResult(error=str(error), fault="arguments")
    if isinstance(error, CodeUnavailable):
        return ToolResult(error=str(error), fault="tool")
    return ToolResult(error=explain(error, loop), fault="tool", traceback=traceback_of(error))
