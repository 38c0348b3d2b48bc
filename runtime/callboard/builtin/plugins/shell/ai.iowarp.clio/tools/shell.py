"""The tool that runs a shell command.

A call ends when the shell exits, even if other processes still hold the output pipe. If the call
ends in any other way, the shell's whole process group is killed first.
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
"""The maximum output in bytes. A command that prints more is killed."""

_PIPE_CAPACITY = 1 << 20
"""A read size that is at least the capacity of a pipe, so one read empties it."""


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
    output = await trio.to_thread.run_sync(_truncate_output, bytes(printed), max_output_bytes)
    if len(printed) > MAX_PRINTED:
        reason = f"The command was killed for printing over {MAX_PRINTED >> 20} MiB."
        return ToolResult(error=f"{reason} Send its output to a file.\n{output}", fault="tool")
    if status is None:
        reason = f"The command timed out after {timeout_s:g} s, and was killed."
        return ToolResult(
            error=f"{reason} Raise timeout_s if it needs more.\n{output}", fault="tool"
        )
    end = f"[Killed by signal {-status}.]" if status < 0 else f"[Exit status {status}.]"
    text = output if output and not status else f"{output.rstrip()}\n{end}".lstrip("\n")
    return ToolResult(value={"exit_code": status, "output": output}, text=text)


async def _run(command: str, folder: Path, printed: bytearray) -> int | None:
    """Run a command, and return its exit status, or None if it printed too much."""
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
            nursery.start_soon(_collect_output, reader, printed, nursery.cancel_scope)
            await shell.wait()
            nursery.cancel_scope.cancel()
        return shell.returncode
    finally:
        if shell and shell.returncode is None:
            kill_process_group(shell.pid)
            with trio.move_on_after(1, shield=True):
                await shell.wait()
        with suppress(BlockingIOError):
            printed += os.read(reader, _PIPE_CAPACITY)
        os.close(reader)
        os.close(writer)


async def _collect_output(reader: int, printed: bytearray, when_full: trio.CancelScope) -> None:
    """Append output to `printed`, and cancel `when_full` once it is over the limit.

    This process also holds the write end of the pipe, so a read never reports the end of the file.
    """
    while len(printed) <= MAX_PRINTED:
        await trio.lowlevel.wait_readable(reader)
        printed += os.read(reader, 1 << 16)
    when_full.cancel()


def _truncate_output(printed: bytes, max_bytes: int) -> str:
    """Return the output as text. If it is too long, save it and return its start and end."""
    if len(printed) > max_bytes:
        try:
            location = (
                f"fs_read_file and fs_search_text can read them all in {keep_output(printed)}"
            )
        except OSError as error:
            location = f"They could not be saved: {error}"
        notice = f"\n[Cut: {len(printed) - max_bytes:,} of {len(printed):,} bytes. {location} ]\n"
        printed = (
            printed[: max_bytes // 2] + os.fsencode(notice) + printed[max_bytes // 2 - max_bytes :]
        )
    return printed.decode(errors="replace")
