"""Converts values to and from text and JSON, for models, terminals and reports."""

import json
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from callboard_bus.codec import unpack
from callboard_bus.messages import adapter

from ..protocol.tasks import FLOWS, Intent, Outcome

_FINITE = json.JSONDecoder(parse_constant=str)


def jsonable(value: Any) -> Any:
    """Convert `value` to JSON types. A value with no JSON form becomes its `repr`."""

    def fallback(unknown: Any) -> Any:
        return unknown.tolist() if hasattr(unknown, "tolist") else repr(unknown)

    try:
        data = to_jsonable_python(value, bytes_mode="base64", fallback=fallback)
        # NaN and the infinities remain. Strict parsers reject them, so they become strings.
        return data if isinstance(data, str) else _FINITE.decode(json.dumps(data))
    except (ValueError, TypeError):
        return ascii(value)


def text_of(value: Any) -> str:
    """Return a value as a model reads it: a string unchanged, and anything else as JSON.

    A value with no JSON form is shown as its `repr`.

    Example:
        assert text_of({"n": 1}) == '{"n": 1}'
    """
    if isinstance(value, str):
        return value
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    data = jsonable(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def as_text(outcome: Outcome) -> str:
    """Return the text that a model reads for an outcome."""
    if outcome.status != "done":
        return f"Error: {outcome.error}"
    return text_of(unpack(outcome.value)) if outcome.text is None else outcome.text


def text_of_call(intent: Intent, outcome: Outcome) -> str:
    """Return the same as `as_text`, except that only the answer of a flow is included."""
    if intent.kind in FLOWS and outcome.status == "done":
        return text_of(unpack(outcome.value)["answer"])
    return as_text(outcome)


def typed(cls: Any, value: Any) -> Any:
    """Validate `value` as a `cls`. If that fails, parse its text as JSON and validate that."""
    validator = adapter(cls)
    try:
        return validator.validate_python(value)
    except ValidationError:
        return validator.validate_json(text_of(value))
