"""Converts a person's answer to the type that its question asks for. This does no I/O."""

import json
from contextlib import suppress
from typing import Any

from callboard_actors.execution.serialization import jsonable
from callboard_actors.protocol.tasks import Intent, Question
from callboard_actors.tools.approval import ALWAYS
from callboard_bus.codec import decode

from .messages import WrongRequest

_YES = {"y", "yes", "true", "1", "ok", "allow"}
_NO = {"n", "no", "false", "0", "deny"}


def approved_by(intent: Intent) -> str:
    """Return the name of the tool if `intent` is an approval, and otherwise nothing."""
    return decode(Question, intent.input).approves if intent.kind == "question" else ""


def read_answer(question: Question, value: Any) -> Any:
    """Convert `value`, which may be typed text. Raises `WrongRequest` if it does not fit."""
    word = str(value).strip().lower()
    if question.approves and word in ("a", ALWAYS):
        return ALWAYS
    if question.options:
        if word not in [option.lower() for option in question.options]:
            raise WrongRequest(f"answer with one of: {', '.join(question.options)}")
        return word
    schema = question.json_schema
    if schema.get("type") == "boolean":
        if word not in _YES | _NO:
            choices = "yes or no, or always" if question.approves else "yes or no"
            raise WrongRequest(f"answer with {choices}")
        return word in _YES
    if schema == {"type": "string"} and isinstance(value, str):
        return value
    return _validated(schema, value)


def _validated(schema: dict[str, Any], value: Any) -> Any:
    from jsonschema import Draft202012Validator

    readings = [jsonable(value)]
    if isinstance(value, str):
        with suppress(ValueError):
            readings.insert(0, json.loads(value))
    validator = Draft202012Validator(schema)
    for reading in readings:
        if validator.is_valid(reading):
            return reading
    problem = next(validator.iter_errors(readings[0])).message
    raise WrongRequest(f"that answer does not fit: {problem}. Its schema: {json.dumps(schema)}")
