"""Checking arguments against a tool's JSON Schema."""

import re
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

_PROBLEMS_SHOWN = 5
_REMARKS = {"$schema", "title", "description", "default", "examples"}
_CLASSES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


class Schema:
    """One that cannot be evaluated finds no problems, which leaves the judgement to the server.

    References to other documents are never fetched.
    """

    def __init__(self, schema: dict[str, Any]) -> None:
        self._validator: Validator | None = None
        self._scalars: dict[str, tuple[type, ...]] = {}
        self._required: set[str] | None = None
        dialect = validator_for(schema, default=Draft202012Validator)
        try:
            dialect.check_schema(schema)
        except (SchemaError, RecursionError):
            return
        self._validator = dialect(schema, registry=Registry())
        plain = _REMARKS | {"type", "properties", "required", "additionalProperties"}
        if schema.keys() <= plain and schema.get("type") == "object":
            self._required = set(schema.get("required", ()))
            self._scalars = {
                name: _CLASSES.get(str(rule.get("type")), ())
                for name, rule in schema.get("properties", {}).items()
                if isinstance(rule, dict) and rule.keys() - _REMARKS == {"type"}
            }

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        """The first few things wrong with `arguments`, each with its place."""
        if self._validator is None or self._plainly_fit(arguments):
            return []
        try:
            errors = islice(self._validator.iter_errors(arguments), _PROBLEMS_SHOWN)
            return [f"{_place(error)}: {error.message:.300}" for error in errors]
        except (Unresolvable, re.error, RecursionError):
            return []

    def _plainly_fit(self, arguments: dict[str, Any]) -> bool:
        """Most calls pass a few scalars, which can be accepted far faster than jsonschema does."""
        if self._required is None or not arguments.keys() >= self._required:
            return False
        return all(type(value) in self._scalars.get(name, ()) for name, value in arguments.items())


def _place(error: ValidationError) -> str:
    return ".".join(map(str, error.absolute_path)) or "arguments"
