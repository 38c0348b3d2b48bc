"""Runs an MCP server as a child process in its own process group, and ends the whole group."""

import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import copy_context
from pathlib import Path

import trio

from ..config.integrity import require_unchanged
from ..execution.call_context import CURRENT, CallContext
from ..execution.environment import child_environment
from ..execution.subprocesses import kill_process_group
from ..protocol.specs import ServerSpec
from .errors import ServerFailed, explain, private_env, redact
from .stdio_rpc import PipeDispatcher

GRACE = 0.5
"""The seconds that a server has to exit after its stdin is closed, and again after SIGTERM."""

_STDERR_KEPT = 32768
_STDERR_SHOWN = 2000


@asynccontextmanager
async def open_stdio(spec: ServerSpec, workspace: str) -> AsyncIterator[PipeDispatcher]:
    """Run the server for the length of the block, and then kill its process group.

    Raises:
        ServerFailed: The server cannot start, or it exited or closed a pipe, which cancels the
            block. The message of any failure in the block ends with the server's latest stderr.
    """
    require_unchanged(workspace, spec.watched)
    environment = copy_context().run(_environment, spec, workspace)
    process = await _launch(spec, Path(workspace, spec.cwd), environment)
    assert process.stdin and process.stdout and process.stderr
    stderr = bytearray()
    stderr_ended, pipe_closed, ended = trio.Event(), trio.Event(), trio.Event()

    async def drain(pipe: trio.abc.ReceiveStream) -> None:
        async for data in pipe:
            stderr.extend(data)
            del stderr[:-_STDERR_KEPT]
        stderr_ended.set()

    def on_pipe_closed() -> None:
        pipe_closed.set()
        ended.set()

    async def watch_exit() -> None:
        await process.wait()
        # Its children may hold the pipes open, which would prevent end-of-file.
        kill_process_group(process.pid)
        ended.set()

    async def report() -> None:
        await ended.wait()
        with trio.move_on_after(GRACE):
            await process.wait()
            await stderr_ended.wait()
            await pipe_closed.wait()  # Replies written just before the exit are still delivered.
        raise ServerFailed(_exit_reason(process.returncode))

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(drain, process.stderr)
            nursery.start_soon(watch_exit)
            nursery.start_soon(report)
            yield PipeDispatcher(process.stdin, process.stdout, on_pipe_closed)
            nursery.cancel_scope.cancel()
    except Exception as error:
        tail = redact(stderr.decode(errors="replace"), spec).strip()[-_STDERR_SHOWN:]
        if not tail:
            raise
        raise ServerFailed(f"{explain(error)}. Its stderr ends:\n{tail}") from None
    finally:
        with trio.CancelScope(shield=True):
            await _terminate(process)


def _environment(spec: ServerSpec, workspace: str) -> dict[str, str]:
    CURRENT.set(CallContext(Path(workspace), "", spec.overlay))
    own = {"CALLBOARD_PYTHON": sys.executable} | spec.env | private_env(spec)
    return child_environment(spec.pass_env) | own


async def _launch(spec: ServerSpec, folder: Path, environment: dict[str, str]) -> trio.Process:
    try:
        return await trio.lowlevel.open_process(
            [spec.command, *spec.args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=environment,
            process_group=0,
        )
    except OSError as error:
        if not folder.is_dir():
            raise ServerFailed(f"its working directory {folder} does not exist") from None
        raise ServerFailed(
            f"cannot run {spec.command!r}: {error.strerror}. "
            "Install it, or correct the server's `command`"
        ) from None


async def _terminate(process: trio.Process) -> None:
    assert process.stdin and process.stdout and process.stderr
    await process.stdin.aclose()
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with trio.move_on_after(GRACE):
            await process.wait()
        kill_process_group(process.pid, signal_number)
    await process.wait()
    await process.stdout.aclose()
    await process.stderr.aclose()


def _exit_reason(status: int | None) -> str:
    if status is None:
        return "it closed its stdin or stdout"
    if status < 0:
        return f"it was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"it exited with code {status}"
