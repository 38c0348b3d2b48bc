"""The folders in which trials work.

A tool node or an MCP server cannot change its working directory. So isolated trials lease numbered
slots, each of which is a folder with its own nodes and memory. When a trial ends, its files move to
a folder named after its task, and the slot is empty for the next trial. An unfinished trial keeps
its slot between runs. With `process` isolation, each trial also gets new processes.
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
    """The slots of one experiment, and the tasks that lease them."""

    def __init__(self, system: System, experiment: Experiment, out: Path) -> None:
        self._system = system
        self._out, self._isolated = out, experiment.isolation != "none"
        self._restarts_processes = experiment.isolation == "process"
        self._template = experiment.workspace and located(experiment.folder, experiment.workspace)
        if self._template and not self._template.is_dir():
            raise experiment.error(f"there is no folder {self._template} for `workspace`.")
        if self._template and out.is_relative_to(self._template):
            raise experiment.error(f"{out} is inside `workspace`. Put the results elsewhere.")
        self.checksum = checksum_of(self._template) if self._template else ""
        self._leased: dict[str, int] = {}

    async def prepare(self) -> Path:
        """Create and return the workspace in which agents are resolved.

        No trial works there. So an AGENTS.md that a trial writes does not reach the prompt of
        another trial, and does not change the agent's fingerprint in the next run.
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
            return saved_workspace(self._out, f"shared-{self.checksum[:8]}".removesuffix("-"))
        return self._out / ".slots" / str(slot)

    def hold(self, task: str, slot: int) -> None:
        """Restore a lease from an earlier run."""
        self._leased[task] = slot
        self.folder(slot).mkdir(parents=True, exist_ok=True)

    def can_continue(self, task: str) -> bool:
        """Return whether a task's files are still where it left them."""
        return task in self._leased or not self._isolated

    def lease(self, task: str) -> int:
        if not self._isolated:
            return SHARED
        if task not in self._leased:
            taken = set(self._leased.values())
            free = (slot for slot in count(1) if slot not in taken)
            self._leased[task] = next(slot for slot in free if not any(self.folder(slot).glob("*")))
        return self._leased[task]

    async def populate(self, slot: int) -> None:
        """Give a slot the files that each trial starts with, and an empty memory."""
        if slot != SHARED:
            memory_file(self.folder(slot)).unlink(missing_ok=True)
            await self._copy_template(self.folder(slot))
        if self._restarts_processes:
            await restart_servers(self._system, str(self.folder(slot)))

    async def release_after_run(self, task: str) -> None:
        """Release a task's slot. With `process` isolation, first kill the slot's processes."""
        if self._restarts_processes and (slot := self._leased.get(task)):
            processes, folder = self._system.processes, str(self.folder(slot))
            for process in processes.current():
                if process.node.cwd == folder:
                    await processes.kill(process.node.name)
        self.release(task)

    def release(self, task: str) -> bool:
        """Move a task's files out of its slot, and return whether the slot is now free.

        A slot that cannot be emptied, or that has been deleted, is not free.
        """
        if slot := self._leased.get(task):
            folder = self.folder(slot)
            memory_file(folder).unlink(missing_ok=True)
            with suppress(OSError):
                for name in os.listdir(folder):
                    (kept := saved_workspace(self._out, task)).mkdir(parents=True, exist_ok=True)
                    (folder / name).rename(kept / name)
                del self._leased[task]
        return task not in self._leased

    async def _copy_template(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if template := self._template:
            await trio.to_thread.run_sync(
                lambda: shutil.copytree(template, folder, dirs_exist_ok=True)
            )


def saved_workspace(out: Path, name: str) -> Path:
    """Return the folder of the files that a task left. It exists only if the task left any."""
    return out / "workspaces" / name
