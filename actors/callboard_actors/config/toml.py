"""Reading `config.toml`, and what a workspace lays over it.

An overlay is named by its contents and never changes, so a task that holds the name keeps its
settings for life. Its values may be secrets, which is why only the name travels. It holds no API
key at all: that is read from its file at the moment of use.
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
_UNRECORDED = 3600
"""Seconds within which a task that has kept an overlay will have named it in its journal."""


class SettingsError(Refusal):
    """The configuration cannot be used. The text names the file and the key, never a value."""


def read_toml(path: Path, error: Callable[[str], Exception] = SettingsError) -> dict[str, Any]:
    """A missing file is empty. For one that cannot be read, `error` is raised with the reason."""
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
    """Tables are merged key by key. Any other value in `over` replaces the one below."""
    both = {
        key: merged(under[key], over[key])
        for key in under.keys() & over.keys()
        if isinstance(under[key], dict) and isinstance(over[key], dict)
    }
    return {**under, **over, **both}


class Overlay(Data):
    format: Literal[1] = 1
    tools: dict[str, Any] = {}
    """Tables that are merged into the user's `[web]` and `[shell_environment]`."""
    server_env: dict[str, dict[str, str]] = {}
    """The variables of each server, by `PLUGIN/SERVER`."""
    endpoint: dict[str, Any] = {}

    def keep(self) -> str:
        """Store it, and give its name. One that says nothing has none."""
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
    """Delete those that are not in `keep`, and that no task can be about to record."""
    for path in state_dir("overlays").iterdir():
        with suppress(FileNotFoundError):
            if path.name not in keep and path.stat().st_mtime < time.time() - _UNRECORDED:
                path.unlink()


@lru_cache(maxsize=64)
def overlay_named(name: str) -> Overlay:
    """Raises SettingsError. Another machine has settings of its own, and takes no overlay."""
    if not name or remote.remote:
        return Overlay()
    path = state_dir("overlays") / name
    try:
        return Overlay.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        message = f"The settings that this task began with have gone from {path}. Start a new task."
        raise SettingsError(message) from None
