"""Running a command.

A call ends when its shell does, whoever else still holds the pipe. If it ends in any other way, the
shell's whole process group is killed first.
"""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import trio
from pydantic import Field

from callboard.sdk import (
    ToolResult,
    child_environment,
    current_call,
    keep_output,
    kill_process_group,
    tool,
)

MAX_PRINTED = 32 << 20
"""A command that prints more is killed."""

_PIPE = 1 << 20
"""No less than a pipe can hold."""


@tool(kind="shell", paths="cwd", loop="trio")
async def shell_bash(
    command: str,
    cwd: str = ".",
    timeout_s: Annotated[float, Field(gt=0)] = 120,
    max_output_bytes: Annotated[int, Field(ge=1)] = 30_000,
) -> ToolResult:
    """Run a bash command, and get its output, its errors and its exit status."""
    folder = Path(os.path.realpath(current_call().workspace / os.path.expanduser(cwd)))
    if not folder.is_dir():
        raise NotADirectoryError(f"There is no folder {cwd} to run the command in.")
    printed, status = bytearray(), None
    with trio.move_on_after(timeout_s):
        status = await _run(command, folder, printed)
    output = await trio.to_thread.run_sync(_shown, bytes(printed), max_output_bytes)
    if len(printed) > MAX_PRINTED:
        why = f"The command was killed for printing over {MAX_PRINTED >> 20} MiB."
        return ToolResult(error=f"{why} Send its output to a file.\n{output}", fault="tool")
    if status is None:
        why = f"The command timed out after {timeout_s:g} s, and was killed."
        return ToolResult(error=f"{why} Raise timeout_s if it needs more.\n{output}", fault="tool")
    end = f"[Killed by signal {-status}.]" if status < 0 else f"[Exit status {status}.]"
    text = output if output and not status else f"{output.rstrip()}\n{end}".lstrip("\n")
    return ToolResult(value={"exit_code": status, "output": output}, text=text)


async def _run(command: str, folder: Path, printed: bytearray) -> int | None:
    """The exit status; None if the command printed too much."""
    shell = None
    reader, writer = os.pipe()
    try:
        os.set_blocking(reader, False)
        shell = await trio.lowlevel.open_process(
            [shutil.which("bash") or "/bin/sh", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            cwd=folder,
            env=child_environment(),
            process_group=0,
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_collect, reader, printed, nursery.cancel_scope)
            await shell.wait()
            nursery.cancel_scope.cancel()
        return shell.returncode
    finally:
        if shell and shell.returncode is None:
            kill_process_group(shell.pid)
            with trio.move_on_after(1, shield=True):
                await shell.wait()
        with suppress(BlockingIOError):
            printed += os.read(reader, _PIPE)
        os.close(reader)
        os.close(writer)


async def _collect(reader: int, printed: bytearray, when_full: trio.CancelScope) -> None:
    """This process holds the other end too, so the pipe never comes to an end."""
    while len(printed) <= MAX_PRINTED:
        await trio.lowlevel.wait_readable(reader)
        printed += os.read(reader, 1 << 16)
    when_full.cancel()


def _shown(printed: bytes, most: int) -> str:
    """All of it; or its start and its end, and where to find the rest."""
    if len(printed) > most:
        try:
            whole = f"fs_read_file and fs_search_text can read them all in {keep_output(printed)}"
        except OSError as error:
            whole = f"They could not be saved: {error}"
        notice = f"\n[Cut: {len(printed) - most:,} of {len(printed):,} bytes. {whole} ]\n"
        printed = printed[: most // 2] + os.fsencode(notice) + printed[most // 2 - most :]
    return printed.decode(errors="replace")
