"""Where trials work.

A tool node has one working directory for life, and so has an MCP server. So isolated trials lease
numbered slots, each a folder with its own nodes and memory. When a trial ends, what it left is
moved to a folder named after its task, and the next finds the slot as new. An unfinished trial
keeps its slot from one run to the next. With `process` isolation, its processes are new too.
"""

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import trio

from callboard_actors.config.home import memory_file
from callboard_actors.core import System
from callboard_actors.mcp.routing import restart_servers

from ..plugins.store.snapshots import checksum_of
from .spec import Experiment, located

SHARED = 0
"""The slot of every trial when there is no isolation."""


class Workspaces:
    def __init__(self, system: System, experiment: Experiment, out: Path) -> None:
        self._system = system
        self._out, self._isolated = out, experiment.isolation != "none"
        self._renews = experiment.isolation == "process"
        self._template = experiment.workspace and located(experiment.folder, experiment.workspace)
        if self._template and not self._template.is_dir():
            raise experiment.mistake(f"there is no folder {self._template} for `workspace`.")
        if self._template and out.is_relative_to(self._template):
            raise experiment.mistake(f"{out} is inside `workspace`. Put the results elsewhere.")
        self.checksum = checksum_of(self._template) if self._template else ""
        self._leased: dict[str, int] = {}

    async def prepare(self) -> Path:
        """The workspace in which agents are resolved.

        No trial works there. So an AGENTS.md that one writes reaches no other trial's prompt, and
        does not make the next run take the agent for another.
        """
        if not self._isolated and not (folder := self.folder(SHARED)).exists():
            draft = folder.with_name(".shared")
            await self._copy_template(draft)
            memory_file(folder).unlink(missing_ok=True)
            draft.rename(folder)
        shutil.rmtree(pristine := self._out / ".slots" / "pristine", ignore_errors=True)
        await self._copy_template(pristine)
        return pristine

    def folder(self, slot: int) -> Path:
        if slot == SHARED:
            return kept_in(self._out, f"shared-{self.checksum[:8]}".removesuffix("-"))
        return self._out / ".slots" / str(slot)

    def hold(self, task: str, slot: int) -> None:
        """Note a lease of an earlier run."""
        self._leased[task] = slot
        self.folder(slot).mkdir(parents=True, exist_ok=True)

    def can_continue(self, task: str) -> bool:
        """Whether its files are still where it left them."""
        return task in self._leased or not self._isolated

    def lease(self, task: str) -> int:
        if not self._isolated:
            return SHARED
        if task not in self._leased:
            taken = set(self._leased.values())
            free = (slot for slot in count(1) if slot not in taken)
            self._leased[task] = next(slot for slot in free if not any(self.folder(slot).glob("*")))
        return self._leased[task]

    async def furnish(self, slot: int) -> None:
        if slot != SHARED:
            memory_file(self.folder(slot)).unlink(missing_ok=True)
            await self._copy_template(self.folder(slot))
        if self._renews:
            await restart_servers(self._system, str(self.folder(slot)))

    async def vacate(self, task: str) -> None:
        """`release`, for a trial that has just run."""
        if self._renews and (slot := self._leased.get(task)):
            processes, folder = self._system.processes, str(self.folder(slot))
            for process in processes.current():
                if process.node.cwd == folder:
                    await processes.kill(process.node.name)
        self.release(task)

    def release(self, task: str) -> bool:
        """Whether the slot is free. One that cannot be emptied, or has been deleted, is not."""
        if slot := self._leased.get(task):
            folder = self.folder(slot)
            memory_file(folder).unlink(missing_ok=True)
            with suppress(OSError):
                for name in os.listdir(folder):
                    (kept := kept_in(self._out, task)).mkdir(parents=True, exist_ok=True)
                    (folder / name).rename(kept / name)
                del self._leased[task]
        return task not in self._leased

    async def _copy_template(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if template := self._template:
            await trio.to_thread.run_sync(
                lambda: shutil.copytree(template, folder, dirs_exist_ok=True)
            )


def kept_in(out: Path, name: str) -> Path:
    """The folder with what a task left, which exists only if it left anything."""
    return out / "workspaces" / name
