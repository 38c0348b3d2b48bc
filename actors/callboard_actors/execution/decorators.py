"""Helpers for decorators that attach a declaration to a function and leave it callable."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Loop = Literal["asyncio", "trio"]


def wrap_for_attribute(function: Function, attribute: str) -> Function:
    """Return `function`, or a wrapper if it already has `attribute` or is no plain function."""
    if not callable(function):
        raise TypeError(f"Expected a function, but got {function!r}. Pass options by keyword.")
    if inspect.isfunction(function) and not hasattr(function, attribute):
        return function
    return cast(Function, functools.update_wrapper(functools.partial(function), function))


def innermost(function: Callable[..., Any]) -> Any:
    """Return `function` without its decorators and partial applications."""
    function = inspect.unwrap(function)
    return innermost(function.func) if isinstance(function, functools.partial) else function


def name_of(function: Callable[..., Any]) -> str:
    """Return the name of a function or of a callable object's class, or `lambda` for a lambda."""
    inner = innermost(function)
    name: str = getattr(function, "__name__", "") or getattr(inner, "__name__", "")
    return name.strip("<>") or type(inner).__name__


def unknown_keywords(decorator: str, name: str, keywords: Iterable[str]) -> tuple[str, ...]:
    """Return a warning for each keyword that Callboard does not know."""
    return tuple(
        f"@{decorator} on {name} has the keyword `{keyword}=`, which Callboard ignores."
        for keyword in keywords
    )


def require_choice(keyword: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise ValueError, listing the choices, unless `value` is one of them."""
    if value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice)
        raise ValueError(f"`{keyword}` is {value!r}. Use one of {listed}.")
