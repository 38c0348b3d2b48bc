"""Reads the contents of one project folder.

Each file is read only once, so the bytes that are checked against the trust record are exactly the
bytes that go into the snapshot.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from callboard_actors.protocol.specs import Problem

from ...file_tree import IGNORED
from ...paths import INSTRUCTION_FILES, PROJECT_FOLDER_NAMES
from ...records import PluginError
from ..folder import Folder, InvalidFile
from .config import HookTable, ProjectConfig, ServerTable
from .shell_analysis import LOG_SUFFIXES, NamedFiles

PROJECT = "project"
PYTHON_FOLDERS = ("tools", "subagents")
MAX_FILES = 5_000
MAX_BYTES = 64 << 20


@dataclass
class ProjectFolder:
    """The user's or the project's folder. Its files are read on first use and then cached."""

    plugin: str
    """The id of the plugin that the folder becomes: `user` or `project`."""
    config: ProjectConfig
    path: Path | None = None
    """The folder's path, or None if no code is to be loaded from it."""
    workspace: Path | None = None
    """For a project, the folder that holds the files that its commands name."""
    instructions: dict[str, str] = field(default_factory=dict)
    """The text of each instruction file, such as `AGENTS.md`, by file name."""

    @property
    def hooks(self) -> list[HookTable]:
        return [hook for hook in self.config.hooks if hook.enabled and self.config.hooks_enabled]

    @property
    def servers(self) -> dict[str, ServerTable]:
        return {name: server for name, server in self.config.mcp_servers.items() if server.enabled}

    @property
    def has_python(self) -> bool:
        return any(self.path and any(self.path.glob(f"{kind}/*.py")) for kind in PYTHON_FOLDERS)

    @property
    def is_empty(self) -> bool:
        config = self.config
        text = self.instructions or config.developer_instructions or config.user_instructions
        return not (text or self.hooks or self.servers or self.has_python)

    @cached_property
    def named_files(self) -> dict[str, NamedFiles]:
        """The files that each command names, under the keys `hook NUMBER` and `server NAME`."""
        found: dict[str, NamedFiles] = {}
        if workspace := self.workspace:
            for number, hook in enumerate(self.hooks):
                files = found[f"hook {number}"] = NamedFiles(workspace)
                files.add_script(hook.text, [workspace])
            for name, server in self.servers.items():
                files = found[f"server {name}"] = NamedFiles(workspace)
                folder = workspace / os.path.expanduser(server.cwd)
                files.add_command([server.command, *server.args], [folder])
        return found

    @cached_property
    def outputs(self) -> set[str]:
        """The files that its commands write, which therefore change with every run."""
        return {name for files in self.named_files.values() for name in files.written}

    @cached_property
    def fingerprints(self) -> dict[str, dict[str, str]]:
        """The fingerprints of the files that each command names."""
        return {
            command: files.fingerprints(self.outputs) for command, files in self.named_files.items()
        }

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The contents of the folder's files, by path from its parent. Empty without Python."""
        if not (self.path and self.has_python):
            return {}
        contents: dict[str, bytes] = {}
        remaining = MAX_BYTES
        try:
            for path in _files_under(self.path):
                name = str(path.relative_to(self.path.parent))
                if name.endswith(".py") or name not in self.outputs:
                    with path.open("rb") as file:
                        contents[name] = file.read(remaining + 1)
                    if (remaining := remaining - len(contents[name])) < 0:
                        raise _too_large(self.path)
        except OSError as error:
            message = f"{error.filename} cannot be read: {error.strerror}. Fix that and try again."
            raise PluginError.of("snapshot_failed", message) from None
        return contents

    def code(self, base: ProjectConfig) -> dict[str, str]:
        """Return a fingerprint for each file and setting that needs trust, by readable name."""
        settings = self.config.needing_trust(base) | ({"hooks_enabled": True} if self.hooks else {})
        pieces = {
            f"the setting {key}": json.dumps(value, sort_keys=True).encode()
            for key, value in settings.items()
        }
        named = {
            name: fingerprint
            for fingerprints in self.fingerprints.values()
            for name, fingerprint in fingerprints.items()
            if fingerprint
        }
        own = pieces | self.files
        return named | {name: hashlib.sha256(data).hexdigest() for name, data in own.items()}


def find_folder(parent: Path, home: Path, warnings: list[Problem]) -> Path | None:
    """Return the project folder in `parent`. Callboard's `home` never counts as one."""
    found = [parent / name for name in PROJECT_FOLDER_NAMES if os.path.isdir(f"{parent}/{name}")]
    found = [folder for folder in found if folder.resolve() != home.resolve()]
    if len(found) > 1:
        message = f"{found[1]} is ignored, since {found[0].name} is beside it. Merge the two."
        warnings.append(Problem(code="project_shadowed", message=message))
    return found[0] if found else None


def read_instructions(workspace: Path, warnings: list[Problem]) -> dict[str, str]:
    """Return the text of the workspace's instruction files, by file name.

    Links that leave the workspace are not followed, so that a cloned repository cannot put a secret
    file into the prompt.
    """
    folder = Folder(workspace, workspace)
    texts: dict[str, str] = {}
    for name in filter(folder.has, INSTRUCTION_FILES):
        try:
            text = folder.text(name).strip()
        except (InvalidFile, OSError) as error:
            message = f"{workspace / name} is left out: {error}"
            warnings.append(Problem(code="fragment_invalid", message=message))
        else:
            if text and text not in texts.values():
                texts[name] = text
    return texts


def _files_under(root: Path) -> Iterator[Path]:
    count = 0
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = sorted(set(subfolders) - IGNORED - {"node_modules"})
        if (count := count + len(subfolders) + len(names)) > MAX_FILES:
            raise _too_large(root)
        for name in sorted(set(names) - IGNORED):
            # An editor's backup of config.toml contains the API key too.
            is_private = "config.toml" in name or name.startswith(".env")
            if not (is_private or name.endswith(LOG_SUFFIXES)) and os.path.isfile(
                f"{folder}/{name}"
            ):
                yield Path(folder, name)


def _too_large(folder: Path) -> PluginError:
    limits = f"{MAX_FILES:,} files and {MAX_BYTES >> 20} MiB"
    message = f"{folder} exceeds the limits of a project folder, {limits}. Keep data outside it."
    return PluginError.of("project_too_large", message)
