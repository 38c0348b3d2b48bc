"""Noticing that a file which a trusted command names has changed since it was trusted."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from .toml import SettingsError

_LARGEST_HASHED = 64 << 20


def mark_of(path: Path) -> str:
    """Changes whenever the file does. Empty if there is no such file that can be read."""
    try:
        if not path.is_file():
            return ""
        if (status := path.stat()).st_size > _LARGEST_HASHED:
            return f"{status.st_size} bytes, changed at {status.st_ctime_ns}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""


def require_unchanged(workspace: str, marks: Mapping[str, str]) -> None:
    """Raises SettingsError if a file that a trusted command names is not as it was trusted."""
    for name, mark in marks.items():
        if mark_of(Path(workspace, name)) != mark:
            raise SettingsError(
                f"{name} has changed since it was trusted, so the command was not run. "
                "Review it with `callboard plugin trust .`, then start a new task"
            )
