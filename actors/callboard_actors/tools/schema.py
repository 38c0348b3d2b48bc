"""Derives a tool's JSON schema and argument validator from its signature and its docstring."""

import inspect
import re
import reprlib
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails

from ..execution.decorators import innermost
from ..protocol.tools import InvalidArguments

MAX_ERRORS_SHOWN = 10

_ARGS = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n|\n)+)", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+)(?: *\(.*?\))? *:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)


class _LeanSchema(GenerateJsonSchema):
    """A schema generator that omits titles to save tokens, and treats non-JSON types as any."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


class Parameters:
    """The parameters of the tool `name`. Raises TypeError if they cannot be passed by keyword."""

    def __init__(self, name: str, function: Callable[..., Any], *, skip_first: bool) -> None:
        self._tool = name
        parameters = list(inspect.signature(function).parameters.values())[1 if skip_first else 0 :]
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if any(p.kind is p.POSITIONAL_ONLY for p in named):
            raise TypeError(
                f"The tool {name} has positional-only parameters, but tools get their arguments "
                "by name. Remove the `/` from its signature."
            )
        # Fields are numbered, because a parameter may be called `json`, `schema` or `_x`.
        self._names = {f"field_{index}": p.name for index, p in enumerate(named)}
        hints = self._hints(function, named)
        fields: dict[str, Any] = {
            field: (
                Annotated[hints.get(p.name, Any), Field(alias=p.name)],
                ... if p.default is p.empty else p.default,
            )
            for field, p in zip(self._names, named, strict=True)
        }
        open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters)
        config = ConfigDict(extra="allow" if open_ended else "forbid", arbitrary_types_allowed=True)
        self._model: type[BaseModel] = create_model(name, __config__=config, **fields)

    def _hints(
        self, function: Callable[..., Any], named: list[inspect.Parameter]
    ) -> dict[str, Any]:
        # Only these are evaluated: the types of `ctx` and of the result need not be importable.
        written = {p.name: p.annotation for p in named if p.annotation is not p.empty}
        module = inspect.getmodule(innermost(function))
        scope = getattr(innermost(function), "__globals__", vars(module) if module else {})
        try:
            holder = SimpleNamespace(__annotations__=written)
            return get_type_hints(holder, scope, include_extras=True)
        except NameError as error:
            raise TypeError(
                f"The annotations of the tool {self._tool} cannot be read: {error}. "
                "Define or import that name at the top level of the tool's file."
            ) from error

    def schema(self, descriptions: Mapping[str, str]) -> dict[str, Any]:
        """Return the JSON schema. `descriptions` apply where an annotation gives none."""
        schema = self._model.model_json_schema(schema_generator=_LeanSchema)
        del schema["title"]
        for name, entry in schema["properties"].items():
            if descriptions.get(name):
                entry.setdefault("description", descriptions[name])
        return schema

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments for the function, or raise InvalidArguments."""
        valid = self._validate(arguments)
        values = valid.__dict__
        keywords = {name: values[field] for field, name in self._names.items()}
        return keywords | extra if (extra := valid.__pydantic_extra__) else keywords

    def normalize(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments that the function will get, including defaults, as plain data.

        `check` gives the same values for the result as for `arguments`. A value that does not
        survive a round trip through JSON (raw bytes, a masked secret, a sentinel) therefore stays
        as it was given.
        """
        valid = self._validate(arguments)
        whole = self._plain(valid, arguments, set(self._names))
        if whole is not None:
            return whole
        normalized = dict(arguments)
        for field in self._names:
            normalized = self._plain(valid, normalized, {field}) or normalized
        return normalized

    def _plain(
        self, valid: BaseModel, arguments: Mapping[str, Any], fields: set[str]
    ) -> dict[str, Any] | None:
        """Return `arguments` with `fields` in JSON form, or None if that changes their meaning."""
        with suppress(Exception):  # Users' serializers and comparisons may raise anything.
            plain = dict(arguments) | valid.model_dump(
                mode="json", include=fields, by_alias=True, round_trip=True, warnings=False
            )
            again = self._validate(plain)
            if all(getattr(again, field) == getattr(valid, field) for field in fields):
                return plain
        return None

    def _validate(self, arguments: Mapping[str, Any]) -> BaseModel:
        try:
            valid: BaseModel = self._model.__pydantic_validator__.validate_python(arguments)
        except ValidationError as error:
            faults = [_explain(fault) for fault in error.errors()[:MAX_ERRORS_SHOWN]]
            if error.error_count() > len(faults):
                faults.append(f"and {error.error_count() - len(faults)} more")
            names = ", ".join(str(field.alias) for field in self._model.model_fields.values())
            raise InvalidArguments(
                f"Invalid arguments for {self._tool}: {'; '.join(faults)}. "
                f"It takes {names or 'no arguments'}. Correct the call and try again."
            ) from None
        return valid


def _explain(fault: ErrorDetails) -> str:
    where = ".".join(str(part)[:80] for part in fault["loc"]) or "arguments"
    if fault["type"] == "missing":
        return f"`{where}` is required"
    if fault["type"] == "extra_forbidden":
        return f"`{where}` is not one of its arguments"
    return f"`{where}`: {fault['msg']} (got {reprlib.repr(fault['input'])})"


def split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Return a dedented docstring without its `Args:` section, and that section by parameter."""
    section = _ARGS.search(docstring + "\n")
    if section is None:
        return docstring.strip(), {}
    entries = _ENTRY.findall(textwrap.dedent(section[1]))
    rest = docstring[: section.start()] + docstring[section.end() :]
    return rest.strip(), {name: " ".join(text.split()) for name, text in entries}
