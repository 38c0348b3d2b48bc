"""Reads `config.toml`, and stores the overlays with which a project overrides it.

An overlay is immutable and is named by a hash of its contents, so a task that records the name
keeps the same settings until it ends. Messages carry only the name, because the values may be
secrets. An overlay never contains an API key, which is read from its own file when it is used.
"""

import hashlib
import os
import time
import tomllib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from callboard_bus import Data, Refusal

from . import remote
from .atomic_write import write_atomically
from .home import state_dir

MAX_BYTES = 1 << 20
_RECORDING_SECONDS = 3600
"""The longest time, in seconds, between saving an overlay and recording its name in a journal."""


class SettingsError(Refusal):
    """The configuration is invalid. The message names the file and the key, but never a value."""


def read_toml(path: Path, error: Callable[[str], Exception] = SettingsError) -> dict[str, Any]:
    """Return a file's table, or {} if the file is missing. Raise `error` if it is unreadable."""
    try:
        status = path.stat()
        if not path.is_file() or status.st_size > MAX_BYTES:
            raise error(f"{path} must be a file of at most {MAX_BYTES >> 20} MiB.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UnicodeDecodeError:
        raise error(f"{path} cannot be read as TOML: save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as cause:
        raise error(f"{path} cannot be read as TOML: {cause}") from None


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two tables recursively. A value in `over` wins unless both values are tables."""
    both = {
        key: merged(under[key], over[key])
        for key in under.keys() & over.keys()
        if isinstance(under[key], dict) and isinstance(over[key], dict)
    }
    return {**under, **over, **both}


class Overlay(Data):
    """The settings of a project that override the user's `config.toml`."""

    format: Literal[1] = 1
    tools: dict[str, Any] = {}
    """Tables that are merged into the user's `[web]` and `[shell_environment]`."""
    server_env: dict[str, dict[str, str]] = {}
    """The environment variables of each MCP server, keyed by `PLUGIN/SERVER`."""
    endpoint: dict[str, Any] = {}

    def save(self) -> str:
        """Store the overlay and return its name. An empty overlay has the name ""."""
        if not (self.tools or self.server_env or self.endpoint):
            return ""
        text = self.model_dump_json()
        name = hashlib.sha256(text.encode()).hexdigest()[:16]
        try:
            os.utime(path := state_dir("overlays") / name)
        except FileNotFoundError:
            write_atomically(path, text, durable=True)
        return name


def prune_overlays(keep: Collection[str]) -> None:
    """Delete the overlays that are not in `keep`, except those that a task may soon record."""
    for path in state_dir("overlays").iterdir():
        with suppress(FileNotFoundError):
            if path.name not in keep and path.stat().st_mtime < time.time() - _RECORDING_SECONDS:
                path.unlink()


@lru_cache(maxsize=64)
def load_overlay(name: str) -> Overlay:
    """Return a stored overlay, or raise SettingsError if it is missing or damaged.

    A joined machine uses its own settings, so the overlay is always empty there.
    """
    if not name or remote.remote:
        return Overlay()
    path = state_dir("overlays") / name
    try:
        return Overlay.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        raise SettingsError(
            f"The settings that this task began with are missing from {path}. Start a new task."
        ) from None
