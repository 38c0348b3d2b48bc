"""Detects changes to the files that a trusted command refers to."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from .toml import SettingsError

_MAX_HASHED_BYTES = 64 << 20


def fingerprint_of(path: Path) -> str:
    """Return text that changes whenever the file does, or "" if the file cannot be read."""
    try:
        if not path.is_file():
            return ""
        if (status := path.stat()).st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size} bytes, changed at {status.st_ctime_ns}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""


def require_unchanged(workspace: str, fingerprints: Mapping[str, str]) -> None:
    """Raise SettingsError if a file's fingerprint differs from the one that was trusted."""
    for name, fingerprint in fingerprints.items():
        if fingerprint_of(Path(workspace, name)) != fingerprint:
            raise SettingsError(
                f"{name} has changed since it was trusted, so the command was not run. "
                "Review it with `callboard plugin trust .`, then start a new task"
            )
