"""Fetches a marketplace from a git repository."""

import os
import re
import subprocess
from pathlib import Path

from ..records import PluginError, Source

TIME_LIMIT = 600

_GIT_OPTIONS = ("-c", "core.hooksPath=/dev/null", "-c", "core.autocrlf=false")
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh", "GIT_TERMINAL_PROMPT": "0"}


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-z][a-z+]*://|[\w.-]+@[\w.-]+:", text))


def without_credentials(text: str) -> str:
    """Return `text` with the user name and password removed from each URL in it."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


def fetch(source: Source, into: Path) -> Path:
    """Check out `source` under `into`, and return the folder that it names. No git hook runs."""
    clone = into.resolve() / "clone"
    is_commit = re.fullmatch(r"[0-9a-f]{7,64}", source.ref)
    options = ["--no-checkout"] if is_commit else ["--depth=1"]
    options += [f"--branch={source.ref}"] if source.ref and not is_commit else []
    _git(source, "clone", "--quiet", *options, "--", source.location, str(clone))
    if is_commit:
        _git(source, "-C", str(clone), "checkout", "--quiet", source.ref, "--")
    folder = (clone / source.path).resolve()
    if not (folder.is_relative_to(clone) and folder.is_dir()):
        raise _failed(source, f"it has no folder {source.path!r}.")
    return folder


def _git(source: Source, *arguments: str) -> None:
    try:
        subprocess.run(
            ["git", *_GIT_OPTIONS, *arguments],
            env=os.environ | _ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIME_LIMIT,
            check=True,
        )
    except FileNotFoundError:
        raise _failed(
            source, "git is not installed.", "Install git, or install from a folder."
        ) from None
    except subprocess.TimeoutExpired:
        raise _failed(source, f"git was stopped after {TIME_LIMIT} s.") from None
    except subprocess.CalledProcessError as error:
        raise _failed(source, error.stderr.strip()[-1000:]) from None


def _failed(source: Source, cause: str, hint: str = "Check the URL and the ref.") -> PluginError:
    message = f"{source.location} could not be fetched: {cause}\n{hint}"
    return PluginError.of("fetch_failed", without_credentials(message))
