"""Writes a JSON request body, some of whose values are already encoded. It does no I/O."""

from typing import Any, NamedTuple

from pydantic_core import to_json


class EncodedArray(NamedTuple):
    """A JSON array. Its parts, when joined, are its items and the commas between them."""

    parts: list[bytes]


def encode_body(fields: dict[str, Any]) -> list[bytes]:
    """Return the parts of a JSON object with the fields, except those whose value is None."""
    parts = [b"{"]
    for name, value in fields.items():
        if value is None:
            continue
        parts += (b"," if len(parts) > 1 else b"", to_json(name), b":")
        if isinstance(value, EncodedArray):
            parts.append(b"[")
            parts += value.parts
            parts.append(b"]")
        else:
            parts.append(to_json(value))
    parts.append(b"}")
    return parts
