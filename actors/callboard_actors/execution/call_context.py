"""What a running tool can ask about its call: the workspace, the settings and the output folder."""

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
from ..config.toml import SettingsError, load_overlay, merged, read_toml

OUTPUT_RETENTION_SECONDS = 7 * 24 * 3600


class CallContext(NamedTuple):
    """The call that a tool or a hook is serving, as `current_call` returns it."""

    workspace: Path
    """The folder that the task works in."""
    key: str
    """An idempotency key, which is the same on every attempt at one call.

    Pass it to a service that drops duplicate requests.
    """
    overlay: str = ""
    """The name of the project's settings overlay, which `tool_settings` applies."""


CURRENT: ContextVar[CallContext] = ContextVar("current_call")


def current_call() -> CallContext:
    """Return the `workspace` and the idempotency `key` of the call that is running.

    If a tool is called as a plain function, the workspace is the working directory and the key is
    empty.

    Example:
        text = (current_call().workspace / "notes.txt").read_text()
    """
    return CURRENT.get(None) or CallContext(Path.cwd(), "")


class WebSettings(Data):
    """The `[web]` table of `config.toml`."""

    allow: tuple[str, ...] = ()
    """The hosts, addresses and networks that may be fetched although they are not public."""
    searxng_url: str = ""
    """The URL of the SearXNG server to use for web searches."""


class ShellEnvironment(Data, coerce_numbers_to_str=True):
    """The `[shell_environment]` table of `config.toml`."""

    exclude_patterns: tuple[str, ...] = ()
    """Glob patterns for more variables to withhold. They ignore letter case."""
    ignore_default_excludes: bool = False
    """Whether to pass on the variables that look like secrets."""
    set_vars: dict[str, str] = {}
    """Variables to add or replace."""


class ToolSettings(Data):
    """The tables of `config.toml` that configure tools. Other keys are ignored."""

    web: WebSettings = WebSettings()
    shell_environment: ShellEnvironment = ShellEnvironment()


def tool_settings(workspace: Path) -> ToolSettings:
    """Read the `[web]` and `[shell_environment]` settings from the user's `config.toml`.

    The file is read on every call. If the running call belongs to `workspace`, its project's
    settings override the user's.

    Raises:
        SettingsError: The file cannot be read, or a setting is invalid.

    Example:
        allowed_hosts = tool_settings(current_call().workspace).web.allow
    """
    path, call = config_file(), current_call()
    overlay = load_overlay(call.overlay if Path(workspace) == call.workspace else "")
    try:
        return ToolSettings.model_validate(merged(read_toml(path), overlay.tools))
    except ValidationError as error:
        hint = "The keys are listed in docs/builtin-tools.md."
        raise SettingsError(f"{path}: {explain(error)}. {hint}") from None


def output_folder(workspace: str | Path) -> Path:
    """Return the folder for a workspace's saved output. It may not exist.

    Tools of the kind `read` may read this folder without approval.
    """
    digest = hashlib.sha256(os.fsencode(os.path.realpath(workspace))).hexdigest()
    return state_dir("output") / digest[:12]


def keep_output(data: bytes) -> Path:
    """Save output that is too long to show to a model, and return the file's path.

    The file is kept for a week, and the model may read it without approval.

    Raises:
        OSError: The file cannot be written.

    Example:
        return f"The full log is in {keep_output(log)}."
    """
    folder = output_folder(current_call().workspace)
    folder.mkdir(exist_ok=True)
    for old in folder.parent.glob("*/*.txt"):
        with suppress(FileNotFoundError):
            if old.stat().st_mtime < time.time() - OUTPUT_RETENTION_SECONDS:
                old.unlink()
    with tempfile.NamedTemporaryFile(dir=folder, prefix="", suffix=".txt", delete=False) as file:
        file.write(data)
    return Path(file.name)
