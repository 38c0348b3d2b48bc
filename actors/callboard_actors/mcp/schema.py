"""Validates arguments against the JSON Schema of an MCP tool."""

import re
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

_PROBLEMS_SHOWN = 5
_ANNOTATIONS = {"$schema", "title", "description", "default", "examples"}
_CLASSES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


class Schema:
    """A validator for one tool's arguments. It never fetches references to other documents.

    If the schema cannot be evaluated, it reports no problems and the server decides.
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
        plain = _ANNOTATIONS | {"type", "properties", "required", "additionalProperties"}
        if schema.keys() <= plain and schema.get("type") == "object":
            self._required = set(schema.get("required", ()))
            self._scalars = {
                name: _CLASSES.get(str(rule.get("type")), ())
                for name, rule in schema.get("properties", {}).items()
                if isinstance(rule, dict) and rule.keys() - _ANNOTATIONS == {"type"}
            }

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        """Return the first few errors in `arguments`, each with its location."""
        if self._validator is None or self._is_trivially_valid(arguments):
            return []
        try:
            errors = islice(self._validator.iter_errors(arguments), _PROBLEMS_SHOWN)
            return [f"{_location(error)}: {error.message:.300}" for error in errors]
        except (Unresolvable, re.error, RecursionError):
            return []

    def _is_trivially_valid(self, arguments: dict[str, Any]) -> bool:
        """Accept the common case of a few scalar arguments, much faster than jsonschema does."""
        if self._required is None or not arguments.keys() >= self._required:
            return False
        return all(type(value) in self._scalars.get(name, ()) for name, value in arguments.items())


def _location(error: ValidationError) -> str:
    return ".".join(map(str, error.absolute_path)) or "arguments"
