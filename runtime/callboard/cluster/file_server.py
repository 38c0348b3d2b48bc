"""Serves snapshots, stored files and the workspace of the supervisor's machine to joined nodes."""

import math
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import IO, Any

import trio
from pydantic import validate_call

from callboard_actors.config import file_store
from callboard_actors.core import SystemActor, handler
from callboard_actors.core.imports import main_script
from callboard_actors.flows.workspace import use_workspace
from callboard_actors.models.names import context_window
from callboard_actors.protocol.messages import StaleAttempt
from callboard_actors.tools import approval

from ..plugins.paths import BUILT_IN_ROOT, store_folder
from ..plugins.store.snapshots import Leases, scratch_folder, snapshot_folder
from .messages import (
    CHUNK,
    CallFunction,
    ClusterError,
    FindSnapshot,
    FunctionResult,
    HasFile,
    ProgramSnapshot,
    ReadFile,
    ReadSnapshot,
    SnapshotLocation,
    WriteFile,
)

_FUNCTIONS: list[Callable[..., Any]] = [
    approval.decide,
    approval.describe,
    context_window,
    use_workspace,
]


class FileServer(SystemActor):
    """The actor that handles the requests of `file_client.py`."""

    concurrency = math.inf

    def __init__(self) -> None:
        self._leases = Leases()
        self._archives: dict[str, IO[bytes]] = {}
        self._programs: dict[frozenset[Path], ProgramSnapshot] = {}
        self._uploads: dict[str, Path] = {}
        self._built_in = ""
        self._packing = trio.Lock()

    async def hold_leases(self) -> None:
        """Keep the served snapshots from being pruned, until cancelled."""
        with self._leases:
            await trio.sleep_forever()

    async def program(self) -> ProgramSnapshot:
        """Return a snapshot of the main script and the modules imported from its folder."""
        script = main_script()
        depth = len(script.package.split(".")) if script.package else 0
        root = Path(script.path).parents[depth] if script.path else Path(sys.path[0]).absolute()
        sources = frozenset(_modules_under(root) | {Path(script.path)})
        async with self._packing:
            if sources not in self._programs:
                checksum = await trio.to_thread.run_sync(self._snapshot, root, sources)
                name = script.path and os.path.relpath(script.path, root)
                program = ProgramSnapshot(checksum=checksum, script=name, package=script.package)
                self._programs[sources] = program
        return self._programs[sources]

    def _snapshot(self, root: Path, sources: frozenset[Path]) -> str:
        try:
            with ExitStack() as stack:
                copy = scratch_folder(stack)
                for source in filter(Path.is_file, sources):
                    (copy / source.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, copy / source.relative_to(root))
                return self._leases.take(copy)
        except OSError as error:
            raise ClusterError(
                f"The main script could not be copied for other machines: {error}"
            ) from None

    @handler
    async def find_snapshot(self, message: FindSnapshot) -> SnapshotLocation:
        path, store = Path(message.path), store_folder("snapshots")
        if path.is_relative_to(BUILT_IN_ROOT):
            async with self._packing:
                if not self._built_in:
                    self._built_in = await trio.to_thread.run_sync(self._leases.take, BUILT_IN_ROOT)
            return SnapshotLocation(root=str(BUILT_IN_ROOT), checksum=self._built_in)
        if store not in path.parents:
            raise ClusterError(
                f"{path} cannot be sent to another machine, because it is not in a snapshot. Put "
                "the code in a plugin, and install that."
            )
        checksum = path.relative_to(store).parts[0]
        return SnapshotLocation(root=str(store / checksum), checksum=checksum)

    @handler
    async def read_snapshot(self, message: ReadSnapshot) -> bytes:
        checksum = message.checksum
        async with self._packing:
            if checksum not in self._archives:
                self._archives[checksum] = await trio.to_thread.run_sync(self._pack, checksum)
        descriptor = self._archives[checksum].fileno()
        return await trio.to_thread.run_sync(os.pread, descriptor, CHUNK, message.offset)

    def _pack(self, checksum: str) -> IO[bytes]:
        if not (file_store.is_checksum(checksum) and self._leases.hold(checksum)):
            raise ClusterError(
                f"The supervisor has no snapshot {checksum:.64}. Install its plugins again on "
                "the supervisor's machine."
            )
        archive = self._leases.enter_context(tempfile.TemporaryFile(dir=store_folder()))  # noqa: SIM115
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(snapshot_folder(checksum), "snapshot")
        archive.flush()
        return archive

    @handler
    async def has_file(self, message: HasFile) -> bool:
        return file_store.stored_path(message.checksum).exists()

    @handler
    async def read_file(self, message: ReadFile) -> bytes:
        async with await trio.open_file(file_store.stored_path(message.checksum), "rb") as file:
            await file.seek(message.offset)
            return await file.read(CHUNK)

    @handler
    async def write_file(self, message: WriteFile) -> None:
        if message.upload not in self._uploads:
            self._uploads[message.upload] = draft = file_store.new_temporary_file()
            self._leases.callback(draft.unlink, missing_ok=True)
        if message.data:
            async with await trio.open_file(self._uploads[message.upload], "ab") as file:
                await file.write(message.data)
        else:
            draft = self._uploads.pop(message.upload)
            await trio.to_thread.run_sync(file_store.store_file, draft, message.checksum)

    @handler
    async def call(self, message: CallFunction) -> FunctionResult:
        def run() -> Any:
            if not self.system.processes.is_alive(message.node):
                raise StaleAttempt("Request rejected: the supervisor has declared this node lost.")
            return _allowed_function(message.function)(*message.arguments)

        try:
            return FunctionResult(value=await trio.to_thread.run_sync(run))
        except OSError as error:
            return FunctionResult(value=str(error), raised=type(error).__name__)
        except ValueError as error:
            return FunctionResult(value=str(error), raised=ValueError.__name__)


@cache
def _allowed_function(name: str) -> Callable[..., Any]:
    [function] = (each for each in _FUNCTIONS if each.__name__ == name)
    return validate_call(function)


def _modules_under(root: Path) -> set[Path]:
    """Return the source files imported from `root`, or none if packages are installed there."""
    if root.name in ("site-packages", "dist-packages"):
        return set()
    found = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        stem = os.path.join(root, *name.split("."))
        if file in (f"{stem}.py", f"{stem}/__init__.py"):
            found.add(Path(file))
    return found
