"""Launches the machines that `--on` names, replaces those that end, and releases them.

Each launch has its own invite, which only this supervisor accepts, and only while the launch lasts.
So if a machine outlives a killed supervisor, the next supervisor refuses it and it exits.
"""

import logging
import os
import secrets
import shlex
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import trio

from callboard_actors.config.home import state_dir
from callboard_bus import background

from .invites import Invite
from .launchers.base import Launch, Launcher
from .launchers.config import launcher_for, require_client
from .launchers.script import script
from .membership import Membership
from .messages import ClusterError

log = logging.getLogger("callboard")

_RETRY_DELAYS = (1, 10, 60)
"""The seconds to wait before each attempt to replace a machine."""
_RELEASE_TIMEOUT = 30.0
_EXIT_TIMEOUT = 5.0
"""Seconds before a launch command is killed. That also ends its machine, but without waiting."""
_RELEASE_SCRIPT = 'read -r _ || kill -9 "$1"; shift; exec "$@"'
"""Runs the release command after it reads a line.

If the input ends without a line, the supervisor has died, so it first kills the process `$1`.
"""
_WARN_AFTER = 10.0
_LOG_RETENTION = 7 * 24 * 3600


@dataclass
class _Machine:
    """A machine that the provisioner keeps running."""

    name: str
    launcher: Launcher
    number: int
    settled: trio.Event = field(default_factory=trio.Event)
    """Set when the machine first joins, or fails to join."""


class Provisioner:
    """Keeps the machines of one runtime running."""

    def __init__(self, on: Iterable[str], nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._machines: dict[str, _Machine] = {}
        self._starting: trio.CancelScope | None = None
        self._failure = ""
        for cluster, launcher in map(launcher_for, on):
            require_client(cluster, launcher)
            for number, wanted in enumerate(launcher.names(cluster)):
                names = (f"{wanted:.56}-{n}" if n > 1 else wanted[:56] for n in count(1))
                name = next(name for name in names if name not in self._machines)
                self._machines[name] = _Machine(name, launcher, number)

    async def start(self, membership: Membership) -> None:
        """Launch the machines, and wait until each has joined or its `wait` time has passed.

        Raises `ClusterError` if a machine fails before that.
        """
        if not self._machines:
            return
        _prune_logs()
        started = trio.current_time()
        for machine in self._machines.values():
            self._nursery.start_soon(self._supervise, membership, machine)
        with trio.CancelScope() as self._starting:
            async with background(self._warn_if_late):
                for machine in self._machines.values():
                    with trio.move_on_at(started + machine.launcher.wait):
                        await machine.settled.wait()
        self._starting = None
        if self._failure:
            raise ClusterError(self._failure)
        if late := self._late():
            log.warning("Going on without %s, which can join later.", late)

    def _late(self) -> str:
        return ", ".join(m.name for m in self._machines.values() if not m.settled.is_set())

    async def _warn_if_late(self) -> None:
        await trio.sleep(_WARN_AFTER)
        log.warning("Waiting for %s to join.", self._late())

    async def _supervise(self, membership: Membership, machine: _Machine) -> None:
        delays: Iterator[int] = iter(())
        while True:
            joined = trio.Event() if machine.settled.is_set() else machine.settled
            async with membership.ephemeral_invite(joined) as ephemeral:
                try:
                    ending = await _run(machine, ephemeral.invite)
                except ClusterError as error:
                    ending = f"could not be started: {error}"
            report = f"The machine {machine.name} {ending}"
            if joined.is_set():
                delays = iter(
                    _RETRY_DELAYS if machine.launcher.replace and not ephemeral.revoked else ()
                )
            elif self._starting and not machine.settled.is_set():
                self._failure = self._failure or report
                return self._starting.cancel()
            if (delay := next(delays, None)) is None:
                return log.warning("%s", report)
            log.warning("%s\nIt is being replaced.", report)
            await trio.sleep(delay)


@asynccontextmanager
async def open_provisioner(on: Iterable[str]) -> AsyncIterator[Provisioner]:
    """Open a provisioner, and release its machines when the block ends.

    Raises `ClusterError` if `on` is invalid.
    """
    async with background() as nursery:
        yield Provisioner(on, nursery)


async def _run(machine: _Machine, invite: Invite) -> str:
    """Launch a machine once, wait until it ends, and return a description of how it ended."""
    tag = f"callboard-{machine.name}-{secrets.token_hex(4)}"
    path = state_dir("machines") / f"{tag}.log"
    launch = machine.launcher.launch(machine.number, tag, path)
    async with _running(launch, path) as process, _releasing(launch, process):
        assert process.stdin
        text = script(machine.launcher, launch, machine.name, invite)
        with suppress(trio.BrokenResourceError):
            await process.stdin.send_all(text.encode())
        if launch.release:
            await process.stdin.aclose()
        status = await process.wait()
    return f"ended with status {status}. From {path}:\n{_last_lines(path)}"


@asynccontextmanager
async def _running(launch: Launch, path: Path) -> AsyncIterator[trio.Process]:
    """Run the launch command during the block, with its output in the file `path`."""
    try:
        with path.open("ab") as output:
            process = await _start(launch.command, launch, stdout=output, stderr=output)
    except OSError as error:
        raise ClusterError(
            f"The cluster cannot be started, because {error.filename} cannot be used: "
            f"{error.strerror}."
        ) from None
    assert process.stdin
    try:
        yield process
    finally:
        with trio.CancelScope(shield=True):
            await process.stdin.aclose()
            await _wait_or_kill(process, _EXIT_TIMEOUT)


@asynccontextmanager
async def _releasing(launch: Launch, process: trio.Process) -> AsyncIterator[None]:
    """Run the launch's `release` command when the block ends or this process dies."""
    if not launch.release:
        yield
        return
    command = ["sh", "-c", _RELEASE_SCRIPT, "sh", str(process.pid), *launch.release]
    with tempfile.TemporaryFile() as output:
        releaser = await _start(command, launch, stdout=output, stderr=output)
        assert releaser.stdin
        try:
            yield
        finally:
            with trio.CancelScope(shield=True):
                # Kill the launch command first, so that it submits nothing after the release.
                await _wait_or_kill(process, 0)
                with suppress(trio.BrokenResourceError):
                    await releaser.stdin.send_all(b"\n")
                await releaser.stdin.aclose()
                await _wait_or_kill(releaser, _RELEASE_TIMEOUT)
            if releaser.returncode:
                output.seek(0)
                no_output = f"no answer in {_RELEASE_TIMEOUT:g} s"
                reason = output.read().decode(errors="replace").strip() or no_output
                hint = shlex.join(launch.release)
                log.warning("A machine may still be held (%s). Run: %s", reason, hint)


async def _start(command: list[str], launch: Launch, **outputs: Any) -> trio.Process:
    return await trio.lowlevel.open_process(
        command,
        stdin=subprocess.PIPE,
        env=launch.environment,
        start_new_session=True,  # Only the supervisor handles Ctrl-C.
        **outputs,
    )


async def _wait_or_kill(process: trio.Process, timeout: float) -> None:
    with trio.move_on_after(timeout):
        await process.wait()
    process.kill()
    await process.wait()


def _last_lines(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2000))
        lines = file.read().decode(errors="replace").strip().splitlines()[-8:]
        # Remove control characters, so that a machine's output cannot control the terminal.
        return "\n".join(f"  {''.join(filter(str.isprintable, line))}" for line in lines)
    return ""


def _prune_logs() -> None:
    for path in state_dir("machines").glob("*.log"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _LOG_RETENTION:
                path.unlink()
