"""Limits on the size of a surface."""

import json
from typing import Any

MAX_BYTES = 256 << 10
MAX_COMPONENTS = 500
MAX_PATTERN = 1000
MAX_NESTING = 32
"""The maximum depth of nested components, and of nested JSON."""
MAX_DRAWN = 5000
"""The maximum number of drawn components, counting each repeat by a template or another parent."""
MAX_WORK = 2_000_000
"""The maximum number of characters that all bindings and functions of a surface produce."""


def check_size(value: Any) -> None:
    """Raise `ValueError` if `value` is not JSON, is nested too deeply, or is too large."""
    level = [value]
    for _ in range(MAX_NESTING):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in members for item in items if isinstance(item, dict | list)]
    if level:
        raise ValueError(f"The surface's JSON is nested more than {MAX_NESTING} deep.")
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise ValueError(f"A surface holds only JSON: {error}.") from None
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise ValueError(f"The surface is over the limit of {MAX_BYTES >> 10} KiB. Show less.")
