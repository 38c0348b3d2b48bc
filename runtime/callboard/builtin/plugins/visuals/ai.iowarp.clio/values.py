"""Evaluates dynamic values: bindings to the data model, and calls of basic catalog functions."""

from typing import Any

import re2
from a2ui.core.expressions import ExpressionParser
from a2ui.core.state import DataModel

from callboard.sdk import text_of

from .catalogs import BASIC, RECORDS, Component
from .limits import MAX_PATTERN, MAX_WORK


def compile_component(component: Component) -> Component:
    """Return a component with each formatString parsed into `parts`, so renderers need no parser.

    Raises `ValueError` for an unknown function or an invalid pattern.
    """
    if "validationRegexp" in component:
        _check_pattern(component["validationRegexp"])
    return {
        key: item if key in RECORDS else _compile_value(item) for key, item in component.items()
    }


def _compile_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_compile_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _is_call(value):
        name, arguments = value["call"], value.get("args") or {}
        if BASIC.get_function(name) is None:
            raise ValueError(f"There is no function {name!r}. Use {', '.join(BASIC.functions)}.")
        if name == "regex":
            _check_pattern(arguments.get("pattern"))
        if name == "formatString":
            text = arguments.get("value", "")
            arguments = {"parts": ExpressionParser().parse(text) if type(text) is str else [text]}
        return {
            "call": name,
            "args": {key: _compile_value(item) for key, item in arguments.items()},
        }
    return {key: _compile_value(item) for key, item in value.items()}


def _check_pattern(pattern: Any) -> None:
    if len(str(pattern)) > MAX_PATTERN:
        raise ValueError(f"A pattern has at most {MAX_PATTERN:,} characters.")
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(str(pattern), options)
    except re2.error:
        raise ValueError(
            f"{pattern!r:.100} is not an RE2 pattern. In place of a lookahead, use several checks."
        ) from None


def _is_call(value: dict[str, Any]) -> bool:
    return isinstance(value.get("call"), str) and value.keys() <= {"call", "args", "returnType"}


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    return "" if value is None else text_of(value)


class Evaluator:
    """An evaluator that computes values as the board does, up to `MAX_WORK` characters."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data, self._characters = DataModel(data), 0

    def properties(self, component: Component, scope: str) -> Component:
        """Return a component with its values evaluated. Raises `ValueError` over the limit."""
        return {
            key: self._count(item)
            if key in RECORDS and isinstance(item, list)
            else self._value(item, scope)
            for key, item in component.items()
        }

    def _value(self, value: Any, scope: str) -> Any:
        if isinstance(value, list):
            return [self._value(item, scope) for item in value]
        if not isinstance(value, dict):
            return self._count(value)
        if value.keys() == {"path"} and isinstance(value["path"], str):
            return self._count(self.data.get(pointer(value["path"], scope)))
        if _is_call(value):
            arguments = {key: self._value(item, scope) for key, item in value["args"].items()}
            return self._count(_call_function(value["call"], arguments))
        return {key: self._value(item, scope) for key, item in value.items()}

    def _count(self, value: Any) -> Any:
        self._characters += 1 + len(as_text(value))
        if self._characters > MAX_WORK:
            raise ValueError(f"The surface comes to over {MAX_WORK:,} characters. Show less.")
        return value


def pointer(path: str, scope: str) -> str:
    """Return the absolute form of a data model path that may be relative to `scope`."""
    return path if path.startswith("/") else scope if path == "." else f"{scope}/{path}"


def _call_function(name: str, arguments: dict[str, Any]) -> Any:
    if name == "formatString":
        return "".join(map(as_text, arguments["parts"]))
    function = BASIC.get_function(name)
    if function is None or name == "regex":  # Python's `re` can take exponential time.
        return None
    try:
        if not 0 <= float(arguments.get("decimals") or 0) <= 20:
            return None
        return function.execute(arguments)
    except (ValueError, TypeError, ArithmeticError):
        return None  # The call has no value yet, for example because an input is empty.
