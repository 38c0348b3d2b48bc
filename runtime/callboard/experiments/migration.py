"""Moves the trials that release 0.1.0 stored to their current keys.

A key of 0.1.0 also covered the paths of the installation, the files of the built-in plugins and
the module paths of Callboard's own code. This module puts those back into what the user has now,
and computes the key that 0.1.0 would have given each planned trial. A stored trial is moved only
if it has exactly that key, which proves that nothing else differs. Any other trial stays under its
old key, where a later run finds it if the user undoes a change.

The constants and the hashed forms below are those of 0.1.0, and must never change.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from callboard_actors.agents.typed_output import problem_with
from callboard_actors.protocol import legacy_paths
from callboard_actors.protocol.builtin_ids import PROJECT_PACKAGE
from callboard_actors.protocol.specs import Resolution

from ..journal import relocation
from ..journal.files import path_of
from ..journal.records import journal_of
from ..plugins import file_tree
from ..plugins.formats.project.plugin import MANIFEST
from ..plugins.records import BUILT_IN, FOLDER_MARKETPLACES
from ..plugins.store import snapshots
from .arms import ResolvedArm
from .errors import ExperimentError
from .fingerprint import Fingerprints, built_in_catalogs, declarations, is_package_file
from .keys import case_key, numbered, trial_hash
from .store import ExperimentStore, Trial, key_of

_BUILT_IN_VERSION = "1.0.0"
_BUILT_IN_CHECKSUMS = {
    "core": "5eecabdb5b8f3c09bf0a6a7edbece41626a148c18176056f2fb37c3487600763",
    "delegation": "d3c258662c7d226c965637068fcfbbae03c5bfbfcaae534e346b623132a66da8",
    "memory": "65d42fac70e007fa00ac3216ebe21153fc2b8b4d22a8d03e95c0cfeaa7ac6ebe",
    "orchestration": "50277f1077c9eb6b07aa282078cf52589db8ffde98b269f20b7276499ae30f66",
    "shell": "65aafdaade39bfd766171071422e182ad392e36d70e97e99ca37cb9ef5960405",
    "visuals": "bac039ed6e6f5571e8f22a85b6f8016e79fea14ca84076f8befa60499ae81b14",
    "web": "0e81da61c417fb082602e1e835e29e744cfb8757a0fbf56a3086801d449439d5",
    "workspace": "f33fcfab2e7965be052d59097136ff219d8663051be6fe212c5a4ab94ec3e69a",
}
_CATALOG_CHECKSUM = "8c3e541ff6581110b88d0f7134d17817c8c544036a3f75507f95aa44993795ef"
_MODULE_PATHS = {id: {"file": file, "name": name} for (file, name), id in legacy_paths.IDS.items()}
_LOCK_TIMEOUT = 5.0

Installation = dict[str, str]
"""The paths of an installation, in the form of `relocation.current()`."""


async def migrate_keys(
    store: ExperimentStore,
    arms: Sequence[ResolvedArm],
    fingerprints: Fingerprints,
    isolation: str,
    workspace_checksum: str,
) -> None:
    """Give each planned trial that has no record the record that 0.1.0 stored for it, if any."""
    if not (journals := {journal_of(task) for task in store.legacy_tasks()}):
        return
    legacy = _LegacyFingerprints(fingerprints, _installations(journals))
    by_installation = zip(*map(legacy.arm_keys, arms), strict=True)
    candidates = {tuple(numbered(keys)) for keys in by_installation}

    async def migrate(trial: Trial, old_key: str) -> bool:
        if (delegates := store.delegates_at(old_key)) is None:
            return False
        for path, stored in delegates.items():
            found = await fingerprints.delegate(arms[trial.arm].resolution, path)
            if stored not in (legacy.fingerprints(found) if found else [""]):
                return False
            delegates[path] = fingerprints.fingerprint(found) if found else ""
        store.change_key(old_key, trial, delegates)
        return True

    with store.transaction():
        for trial in store.trials():
            if not trial.start:
                case = case_key(trial.case, isolation, workspace_checksum)
                for keys in candidates:
                    old_key = trial_hash(case, trial.repeat, trial.seed, keys[trial.arm])
                    if await migrate(trial, old_key):
                        break


class _LegacyFingerprints:
    """Computes what 0.1.0 would have computed, once for each installation that it may have had."""

    def __init__(self, current: Fingerprints, installations: list[Installation]) -> None:
        self._current, self._installations = current, installations
        self._checksum_of = cache(_plugin_checksum)
        self._known: dict[str, list[str]] = {}

    def arm_keys(self, arm: ResolvedArm) -> list[str]:
        options = arm.keyed_options()
        if check := options["job"].get("output", {}).get("check"):
            number = check["code"]["name"].rpartition("#")[2]
            name = f"<_checker.<locals>.check_output>#{_check_digest(check['name'])}#{number}"
            check["code"] |= {"file": legacy_paths.OUTPUT_CHECK, "name": name}
        return [key_of(options, arm.model_id, each) for each in self.fingerprints(arm.resolution)]

    def fingerprints(self, resolution: Resolution) -> list[str]:
        if resolution.checksum not in self._known:
            self._known[resolution.checksum] = [
                self._fingerprint(resolution, paths) for paths in self._installations
            ]
        return self._known[resolution.checksum]

    def _fingerprint(self, resolution: Resolution, paths: Installation) -> str:
        if any(checksum != _CATALOG_CHECKSUM for checksum in built_in_catalogs(resolution)):
            return "another catalog"  # No stored fingerprint is equal to this.
        declared = declarations(resolution, paths, _with_module_path)
        for use in declared.get("plugins", ()):
            if use["marketplace"] == BUILT_IN:
                use["version"] = _BUILT_IN_VERSION
        plugins = [
            {
                "id": f"{marketplace}/{id}",
                "version": _BUILT_IN_VERSION if marketplace == BUILT_IN else version,
                "checksum": self._checksum_of(marketplace, id, root),
            }
            for marketplace, id, version, root in self._current.plugin_folders(resolution)
        ]
        return key_of(to_json(declared).decode(), plugins, self._current.agent_folders(resolution))


def _with_module_path(code: dict[str, Any]) -> dict[str, Any]:
    return code | _MODULE_PATHS.get(code["file"], {})


def _plugin_checksum(marketplace: str, id: str, root: str) -> str:
    if marketplace == BUILT_IN:
        return _BUILT_IN_CHECKSUMS.get(id, "")
    if not root:
        return ""
    return (_project_checksum if marketplace in FOLDER_MARKETPLACES else snapshots.checksum_of)(
        Path(root)
    )


def _project_checksum(root: Path) -> str:
    """Return the checksum that a project's snapshot would have if 0.1.0 had written it."""
    digest = hashlib.sha256()
    for entry in file_tree.walk(root):
        file, content = root / entry.name, file_tree.fingerprint(root, entry)
        if entry.name == MANIFEST:
            data = file.read_bytes()
            for id, module_path in _MODULE_PATHS.items():
                address = to_json({"file": id, "name": ""})
                data = data.replace(address[1:-1], to_json(module_path)[1:-1])
            content = hashlib.sha256(data).hexdigest()
        elif is_package_file(entry.name) and file.read_bytes() == PROJECT_PACKAGE:
            content = hashlib.sha256(legacy_paths.PROJECT_PACKAGE).hexdigest()
        digest.update(f"{entry.name}\0{content}\0".encode())
    return digest.hexdigest()


def _check_digest(name: str, cls: Any = None) -> str:
    """Return the digest of the bytecode with which 0.1.0 validated `output=` on this Python."""

    def check_output(text: str) -> str:
        return problem_with(cls, text)

    code = check_output.__code__
    constants = [name, code.co_code, *code.co_names, *code.co_consts]
    return hashlib.sha256(ascii(constants).encode()).hexdigest()[:12]


def _installations(journals: Iterable[str]) -> list[Installation]:
    """Return every combination of the current paths and the paths that the journals recorded."""
    paths = {name: {path} for name, path in relocation.current().items()}
    for journal in journals:
        for name, path in _recorded_paths(journal):
            if name in paths:
                paths[name].add(os.fsdecode(path))
    return [dict(zip(paths, choice, strict=True)) for choice in product(*paths.values())]


def _recorded_paths(journal: str) -> list[tuple[str, bytes]]:
    """Return the paths at which a journal has been opened. A missing or damaged one has none."""
    file = path_of(journal, ".db").absolute()
    try:
        # With `mode=rw`, SQLite does not create a journal that has been pruned.
        uri = f"{file.as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, uri=True, timeout=_LOCK_TIMEOUT)) as db:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            return db.execute("SELECT name, path FROM places").fetchall()
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise ExperimentError(
                f"The trials of an earlier release cannot be checked, because another process has "
                f"their journal {file} open. Wait for it to finish, then run the experiment again.",
                "experiment_busy",
            ) from None
        return []
