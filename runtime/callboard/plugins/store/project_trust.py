"""Records which code and settings the user has trusted in each workspace."""

import hashlib
import os
from pathlib import Path
from typing import Literal

from callboard_actors.config.atomic_write import write_atomically
from callboard_bus import Data

from ..paths import store_folder


class _TrustRecord(Data):
    """The trust file of one workspace."""

    format: Literal[1] = 1
    workspace: str
    code: dict[str, str]


def trusted_code(workspace: Path) -> dict[str, str] | None:
    """Return the trusted fingerprints, or None if there is no record that can be read."""
    try:
        return _TrustRecord.model_validate_json(_file(workspace).read_bytes()).code
    except (FileNotFoundError, ValueError):
        return None


def record_trust(workspace: Path, code: dict[str, str]) -> None:
    record = _TrustRecord(workspace=str(workspace), code=code)
    write_atomically(_file(workspace), record.model_dump_json(indent=1), durable=True)


def withdraw_trust(workspace: Path) -> None:
    _file(workspace).unlink(missing_ok=True)


def _file(workspace: Path) -> Path:
    return store_folder("projects") / f"{hashlib.sha256(os.fsencode(workspace)).hexdigest()}.json"
