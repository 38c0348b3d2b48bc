"""Imports the object that a `Code` address names, and caches the declarations of a host.

A plugin's `ai.iowarp.clio/` folder and a marketplace's `agents/` folder are each imported as a
package with a private name that is derived from its path. Relative imports therefore work, and two
plugins, or two versions of one, can use the same file names in one process. The loader never writes
into a snapshot.
"""

import hashlib
import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable
from functools import cache, reduce
from importlib import machinery
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, Generic, TypeVar

import outcome
import trio

from callboard_bus import Refusal

from ..config import remote
from ..core.imports import find
from ..protocol import builtin_ids, legacy_paths
from ..protocol.specs import Code
from .run import explain

PRIVATE = "_callboard_plugin_"
"""The prefix of the name of every private package."""

_CLIO_NAMES = {
    "clio_agent": None,
    "clio_agent.flows": None,
    "clio_agent.sdk": "callboard.sdk",
    "clio_agent.flows.outcomes": "callboard_actors.flows.results",
}
_PROJECT_PACKAGES = (builtin_ids.PROJECT_PACKAGE, legacy_paths.PROJECT_PACKAGE)

_roots: set[Path] = set()
_package_lock = threading.RLock()

Declaration = TypeVar("Declaration")


def load(code: Code) -> Any:
    """Return the object that `code` names. An exception from importing its file propagates."""
    if code.file == "__main__":
        return find(f"__main__:{code.name}")
    if code.file.startswith(builtin_ids.PREFIX):
        found = _load_builtin(code.file)
    else:
        found = reduce(getattr, code.name.split("."), load_module(code))
    return found(*code.arguments) if code.arguments else found


def _load_builtin(id: str) -> Any:
    if id not in builtin_ids.LOCATIONS:
        raise ImportError(f"This release of Callboard has no {id}. Upgrade Callboard.")
    module, _, name = builtin_ids.LOCATIONS[id].partition(":")
    return getattr(importlib.import_module(module), name)


def load_module(code: Code) -> ModuleType:
    """Return the module that contains `code`. Each process imports it once."""
    if not code.root or not code.file.endswith(".py"):
        return importlib.import_module(code.file)
    if remote.remote:
        code = remote.remote.code(code)
    top, *rest = PurePosixPath(code.file).with_suffix("").parts
    with _package_lock:
        package = _open_package(Path(code.root), top, code.site)
    return importlib.import_module(".".join([package, *rest]))


@cache
def _open_package(root: Path, top: str, site: str) -> str:
    if not _is_built_in(root):
        if not _roots:
            sys.path_hooks.insert(0, _snapshot_finder)
            sys.meta_path.insert(0, _ClioNames())
        _roots.add(root)
    if site and site not in sys.path:
        sys.path.insert(0, site)

    folder = root / top
    name = PRIVATE + hashlib.sha256(bytes(folder)).hexdigest()[:16]
    start = folder / "__init__.py"
    loader = _ReadOnlySource(name, str(start)) if start.is_file() else None
    spec = machinery.ModuleSpec(name, loader, origin=str(start), is_package=True)
    spec.submodule_search_locations = [str(folder)]
    spec.has_location = loader is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    if loader and start.read_bytes() in _PROJECT_PACKAGES:
        _load_builtin("builtin:flux_names")()
    elif loader:
        loader.exec_module(sys.modules[name])
    return name


def _is_built_in(root: Path) -> bool:
    spec = importlib.util.find_spec("callboard")
    folders = (spec and spec.submodule_search_locations) or ()
    return any(root.is_relative_to(folder) for folder in folders)


class _ReadOnlySource(machinery.SourceFileLoader):
    """A loader that neither reads nor writes bytecode, so only the trusted source can run."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


def _snapshot_finder(folder: str) -> machinery.FileFinder:
    if _roots.isdisjoint([Path(folder), *Path(folder).parents]):
        raise ImportError("not a plugin's folder")
    return machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_ReadOnlySource, machinery.SOURCE_SUFFIXES),
    )


class _ClioNames:
    """An importer that maps CLIO's SDK modules to Callboard's. Other CLIO modules stay missing."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> machinery.ModuleSpec | None:
        if name not in _CLIO_NAMES:
            return None
        return machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if target := _CLIO_NAMES[module.__name__]:
            sys.modules[module.__name__] = importlib.import_module(target)


class CodeUnavailable(Refusal):
    """The function of a tool or a hook cannot be found or imported, so it did not run."""


class CodeCache(Generic[Declaration]):
    """A cache that loads each declaration once.

    `declared` returns the declaration of a loaded object, or None if it has none.
    """

    def __init__(self, declared: Callable[[object], Declaration | None]) -> None:
        self._declared = declared
        self._loaded: dict[Code, Declaration] = {}
        self._loading = trio.Lock()

    async def get(self, code: Code) -> Declaration:
        """Return the declaration, or raise CodeUnavailable. A failure is not cached."""
        if (declaration := self._loaded.get(code)) is None:
            async with self._loading:
                declaration = self._loaded.get(code) or await self._load(code)
                self._loaded[code] = declaration
        return declaration

    async def _load(self, code: Code) -> Declaration:
        # The import runs in a thread, so that it delays no running call. Cancellation does not
        # interrupt it, because a half-imported library would stay broken until the node exits.
        loaded = await trio.to_thread.run_sync(outcome.capture, lambda: self._declared(load(code)))
        if isinstance(loaded, outcome.Error):
            reason = explain(loaded.error)
        elif (declaration := loaded.unwrap()) is None:
            reason = "it has lost its decorator"
        else:
            return declaration
        what = f"{code.name} in {code.file}" if code.name else code.file
        raise CodeUnavailable(f"{what} cannot be loaded: {reason}")
