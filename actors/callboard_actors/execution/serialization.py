"""Values as text and as JSON, for models, terminals and reports."""

import json
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from callboard_bus.codec import unpack
from callboard_bus.messages import adapter

from ..protocol.tasks import FLOWS, Intent, Outcome

_FINITE = json.JSONDecoder(parse_constant=str)


def jsonable(value: Any) -> Any:
    """`value` with only what JSON has. What has no JSON form is shown as Python would show it."""

    def fallback(unknown: Any) -> Any:
        return unknown.tolist() if hasattr(unknown, "tolist") else repr(unknown)

    try:
        data = to_jsonable_python(value, bytes_mode="base64", fallback=fallback)
        # That leaves NaN and the infinities, which no strict parser reads. They become text.
        return data if isinstance(data, str) else _FINITE.decode(json.dumps(data))
    except (ValueError, TypeError):
        return ascii(value)


def text_of(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    data = jsonable(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def as_text(outcome: Outcome) -> str:
    """What a model reads of an outcome."""
    if outcome.status != "done":
        return f"Error: {outcome.error}"
    return text_of(unpack(outcome.value)) if outcome.text is None else outcome.text


def text_of_call(intent: Intent, outcome: Outcome) -> str:
    """Like `as_text`, but of a flow's outputs only the answer."""
    if intent.kind in FLOWS and outcome.status == "done":
        return text_of(unpack(outcome.value)["answer"])
    return as_text(outcome)


def typed(cls: Any, value: Any) -> Any:
    """`value` as a `cls`. Text that is not one already is read as JSON."""
    validator = adapter(cls)
    try:
        return validator.validate_python(value)
    except ValidationError:
        return validator.validate_json(text_of(value))
