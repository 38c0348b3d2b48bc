"""Reads JSON and YAML files that users write, with limits on their size."""

import json
from pathlib import Path
from typing import Any

MAX_BYTES = 16 * 2**20
MAX_VALUES = 1_000_000


def read_document(path: Path) -> Any:
    """Return the data in a file, which is JSON if its name ends in `.json` and YAML otherwise.

    Raises:
        OSError: The file cannot be read.
        RecursionError: The data is nested too deeply.
        ValueError: The file is too large or malformed. The message is a clause that the caller puts
            after the file's name.
    """
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    return _json(data) if path.suffix.lower() == ".json" else _yaml(data)


def _json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError as error:
        hint = "JSON has no comments, code fences or trailing commas"
        raise ValueError(f"it is not JSON: {error}. {hint}") from None


def _yaml(data: bytes) -> Any:
    import yaml

    try:
        document = yaml.safe_load(data)
    except yaml.YAMLError as error:
        raise ValueError(f"it is not YAML: {error}") from None
    values = [document]
    for value in values:  # YAML aliases can expand a small file to huge or cyclic data.
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
    return document
