"""A function's parameters, as a JSON schema and as a validator of arguments.

Reading a tool's description, and its parameters', from a docstring.
"""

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

MAX_FAULTS_SHOWN = 10

_ARGS = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n|\n)+)", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+)(?: *\(.*?\))? *:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)


class _LeanSchema(GenerateJsonSchema):
    """Spends no tokens on titles, and lets a type that JSON lacks, such as an array, be any."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


class Parameters:
    """The parameters of the tool `name`. Raises TypeError if they cannot be filled by name."""

    def __init__(self, name: str, function: Callable[..., Any], *, skip_first: bool) -> None:
        self._tool = name
        parameters = list(inspect.signature(function).parameters.values())[skip_first:]
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if any(p.kind is p.POSITIONAL_ONLY for p in named):
            raise TypeError(f"The tool {name} gets its arguments by name. Remove its `/`.")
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
        """The JSON schema. `descriptions` serve the parameters whose annotations have none."""
        schema = self._model.model_json_schema(schema_generator=_LeanSchema)
        del schema["title"]
        for name, entry in schema["properties"].items():
            if descriptions.get(name):
                entry.setdefault("description", descriptions[name])
        return schema

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments to call the function with. Raises InvalidArguments."""
        valid = self._validate(arguments)
        values = valid.__dict__
        keywords = {name: values[field] for field, name in self._names.items()}
        return keywords | extra if (extra := valid.__pydantic_extra__) else keywords

    def settle(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the function will get them, defaults included, as plain data.

        `check` makes the same of the result as of `arguments`. So a value that its JSON form
        would not bring back (raw bytes, a masked secret, a sentinel) stays as it was given.
        """
        valid = self._validate(arguments)
        whole = self._plain(valid, arguments, set(self._names))
        if whole is not None:
            return whole
        settled = dict(arguments)
        for field in self._names:
            settled = self._plain(valid, settled, {field}) or settled
        return settled

    def _plain(
        self, valid: BaseModel, arguments: Mapping[str, Any], fields: set[str]
    ) -> dict[str, Any] | None:
        """`arguments` with `fields` in JSON form, or None if that changes what they mean."""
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
            faults = [_explain(fault) for fault in error.errors()[:MAX_FAULTS_SHOWN]]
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
    """A dedented docstring without its `Args:` section, and that section's text by parameter."""
    section = _ARGS.search(docstring + "\n")
    if section is None:
        return docstring.strip(), {}
    entries = _ENTRY.findall(textwrap.dedent(section[1]))
    rest = docstring[: section.start()] + docstring[section.end() :]
    return rest.strip(), {name: " ".join(text.split()) for name, text in entries}
