"""What a running tool can learn about the call that it serves.

What the configuration says about tools. `tool_settings` is the one place where it is read.

Where output that is too long for a model is kept, so that it stays readable in full.
"""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from callboard_bus import Data
from callboard_bus.codec import explain

from ..config.home import config_file, state_dir
from ..config.toml import SettingsError, merged, overlay_named, read_toml

KEPT_FOR = 7 * 24 * 3600


class CallContext(NamedTuple):
    workspace: Path
    key: str
    """The same on every attempt at one call: give it to a service that drops duplicates."""
    overlay: str = ""
    """The name of the workspace's settings, which `tool_settings` applies."""


CURRENT: ContextVar[CallContext] = ContextVar("current_call")


def current_call() -> CallContext:
    """The call being served. A tool called as a plain function gets the working directory."""
    return CURRENT.get(None) or CallContext(Path.cwd(), "")


class WebSettings(Data):
    allow: tuple[str, ...] = ()
    """The hosts, addresses and networks that may be fetched although they are not public."""
    searxng_url: str = ""


class ShellEnvironment(Data, coerce_numbers_to_str=True):
    exclude_patterns: tuple[str, ...] = ()
    """Globs of further names to withhold, in any letter case."""
    ignore_default_excludes: bool = False
    """Pass on the variables that look like secrets."""
    set_vars: dict[str, str] = {}


class ToolSettings(Data):
    """The part of `config.toml` that is about tools. Other keys are other modules' business."""

    web: WebSettings = WebSettings()
    shell_environment: ShellEnvironment = ShellEnvironment()


def tool_settings(workspace: Path) -> ToolSettings:
    """The user's settings, read afresh, under those of the running call's project if that is
    in `workspace`. Raises SettingsError.
    """
    path, call = config_file(), current_call()
    overlay = overlay_named(call.overlay if Path(workspace) == call.workspace else "")
    try:
        return ToolSettings.model_validate(merged(read_toml(path), overlay.tools))
    except ValidationError as error:
        cure = "The keys are listed in docs/builtin-tools.md."
        raise SettingsError(f"{path}: {explain(error)}. {cure}") from None


def output_folder(workspace: str | Path) -> Path:
    """Each workspace has its own, and approval lets `read` tools into it. It need not exist."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(workspace))).hexdigest()
    return state_dir("output") / digest[:12]


def keep_output(data: bytes) -> Path:
    """Save `data` for a week, in a file that the model may read unasked. Raises OSError."""
    folder = output_folder(current_call().workspace)
    folder.mkdir(exist_ok=True)
    for old in folder.parent.glob("*/*.txt"):
        with suppress(FileNotFoundError):
            if old.stat().st_mtime < time.time() - KEPT_FOR:
                old.unlink()
    with tempfile.NamedTemporaryFile(dir=folder, prefix="", suffix=".txt", delete=False) as file:
        file.write(data)
    return Path(file.name)
