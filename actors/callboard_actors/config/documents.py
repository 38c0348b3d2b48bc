"""Reading a JSON or YAML file that a person wrote, within limits."""

import json
from pathlib import Path
from typing import Any

MAX_BYTES = 16 * 2**20
MAX_VALUES = 1_000_000


def read_document(path: Path) -> Any:
    """The file's data. Raises OSError, RecursionError, or a ValueError that says what is wrong."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    return _json(data) if path.suffix.lower() == ".json" else _yaml(data)


def _json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError as error:
        cure = "JSON has no comments, code fences or trailing commas"
        raise ValueError(f"it is not JSON: {error}. {cure}") from None


def _yaml(data: bytes) -> Any:
    import yaml

    try:
        document = yaml.safe_load(data)
    except yaml.YAMLError as error:
        raise ValueError(f"it is not YAML: {error}") from None
    values = [document]
    for value in values:  # Aliases let a small file stand for a huge or endless one.
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
    return document
