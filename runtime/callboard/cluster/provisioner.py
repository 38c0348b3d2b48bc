"""The machines that a runtime starts for itself: launched, replaced when they end, and released.

Each launch has an invite of its own, which only this supervisor knows, and only while the launch
lasts. So a machine that outlives a killed supervisor is refused by the next, and exits.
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

_PAUSES = (1, 10, 60)
"""Before each try at replacing a machine."""
_RELEASE_PATIENCE = 30.0
_HANGUP_PATIENCE = 5.0
"""Killing the command ends its machine too, only without waiting for that."""
_STAND_BY = 'read -r _ || kill -9 "$1"; shift; exec "$@"'
"""Runs a command after a line of input. With no line the supervisor has died, and left `$1`."""
_QUIET_WAIT = 10.0
_LOGS_KEPT = 7 * 24 * 3600


@dataclass
class _Machine:
    name: str
    engine: Launcher
    number: int
    settled: trio.Event = field(default_factory=trio.Event)
    """Set once it has first joined, or has failed to."""


class Provisioner:
    def __init__(self, on: Iterable[str], nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._machines: dict[str, _Machine] = {}
        self._starting: trio.CancelScope | None = None
        self._failure = ""
        for cluster, engine in map(launcher_for, on):
            require_client(cluster, engine)
            for number, wanted in enumerate(engine.names(cluster)):
                names = (f"{wanted:.56}-{n}" if n > 1 else wanted[:56] for n in count(1))
                name = next(name for name in names if name not in self._machines)
                self._machines[name] = _Machine(name, engine, number)

    async def start(self, registrar: Membership) -> None:
        """Return once each machine has joined or has had its `wait`. Raises if one fails first."""
        if not self._machines:
            return
        _prune_logs()
        began = trio.current_time()
        for machine in self._machines.values():
            self._nursery.start_soon(self._keep, registrar, machine)
        with trio.CancelScope() as self._starting:
            async with background(self._say_who_is_late):
                for machine in self._machines.values():
                    with trio.move_on_at(began + machine.engine.wait):
                        await machine.settled.wait()
        self._starting = None
        if self._failure:
            raise ClusterError(self._failure)
        if late := self._late():
            log.warning("Going on without %s, which can join later.", late)

    def _late(self) -> str:
        return ", ".join(m.name for m in self._machines.values() if not m.settled.is_set())

    async def _say_who_is_late(self) -> None:
        await trio.sleep(_QUIET_WAIT)
        log.warning("Waiting for %s to join.", self._late())

    async def _keep(self, registrar: Membership, machine: _Machine) -> None:
        pauses: Iterator[int] = iter(())
        while True:
            joined = trio.Event() if machine.settled.is_set() else machine.settled
            async with registrar.guest(joined) as guest:
                try:
                    ending = await _run(machine, guest.invite)
                except ClusterError as error:
                    ending = f"could not be started: {error}"
            report = f"The machine {machine.name} {ending}"
            if joined.is_set():
                pauses = iter(_PAUSES if machine.engine.replace and not guest.revoked else ())
            elif self._starting and not machine.settled.is_set():
                self._failure = self._failure or report
                return self._starting.cancel()
            if (pause := next(pauses, None)) is None:
                return log.warning("%s", report)
            log.warning("%s\nIt is being replaced.", report)
            await trio.sleep(pause)


@asynccontextmanager
async def open_provisioner(on: Iterable[str]) -> AsyncIterator[Provisioner]:
    """Its machines are released when the block ends. Raises `ClusterError` if `on` is wrong."""
    async with background() as nursery:
        yield Provisioner(on, nursery)


async def _run(machine: _Machine, invite: Invite) -> str:
    """One life of a machine. Gives how it ended."""
    tag = f"callboard-{machine.name}-{secrets.token_hex(4)}"
    path = state_dir("machines") / f"{tag}.log"
    launch = machine.engine.launch(machine.number, tag, path)
    async with _running(launch, path) as process, _releasing(launch, process):
        assert process.stdin
        text = script(machine.engine, launch, machine.name, invite)
        with suppress(trio.BrokenResourceError):
            await process.stdin.send_all(text.encode())
        if launch.release:
            await process.stdin.aclose()
        status = await process.wait()
    return f"ended with status {status}. From {path}:\n{_last_lines(path)}"


@asynccontextmanager
async def _running(launch: Launch, path: Path) -> AsyncIterator[trio.Process]:
    """The launch's command, which prints to `path`, and ends with the block."""
    try:
        with path.open("ab") as output:
            process = await _start(launch.command, launch, stdout=output, stderr=output)
    except OSError as error:
        raise ClusterError(f"{error.filename}: {error.strerror}.") from None
    assert process.stdin
    try:
        yield process
    finally:
        with trio.CancelScope(shield=True):
            await process.stdin.aclose()
            await _end(process, _HANGUP_PATIENCE)


@asynccontextmanager
async def _releasing(launch: Launch, process: trio.Process) -> AsyncIterator[None]:
    """Run the launch's `release` when the block ends, or when this process does."""
    if not launch.release:
        yield
        return
    command = ["sh", "-c", _STAND_BY, "sh", str(process.pid), *launch.release]
    with tempfile.TemporaryFile() as said:
        releaser = await _start(command, launch, stdout=said, stderr=said)
        assert releaser.stdin
        try:
            yield
        finally:
            with trio.CancelScope(shield=True):
                await _end(process, 0)  # First, so that it submits nothing after the release.
                with suppress(trio.BrokenResourceError):
                    await releaser.stdin.send_all(b"\n")
                await releaser.stdin.aclose()
                await _end(releaser, _RELEASE_PATIENCE)
            if releaser.returncode:
                said.seek(0)
                silence = f"no answer in {_RELEASE_PATIENCE:g} s"
                why = said.read().decode(errors="replace").strip() or silence
                cure = shlex.join(launch.release)
                log.warning("A machine may still be held (%s). Run: %s", why, cure)


async def _start(command: list[str], launch: Launch, **outputs: Any) -> trio.Process:
    return await trio.lowlevel.open_process(
        command,
        stdin=subprocess.PIPE,
        env=launch.environment,
        start_new_session=True,  # Ctrl-C is the supervisor's to act on.
        **outputs,
    )


async def _end(process: trio.Process, patience: float) -> None:
    with trio.move_on_after(patience):
        await process.wait()
    process.kill()
    await process.wait()


def _last_lines(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2000))
        lines = file.read().decode(errors="replace").strip().splitlines()[-8:]
        # What a machine printed must not steer the terminal that shows it.
        return "\n".join(f"  {''.join(filter(str.isprintable, line))}" for line in lines)
    return ""


def _prune_logs() -> None:
    for path in state_dir("machines").glob("*.log"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _LOGS_KEPT:
                path.unlink()
