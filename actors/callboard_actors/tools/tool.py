"""`@tool`, `native_tool` and `@idempotent`: what plugin authors write."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args, overload

from ..execution.call_context import current_call
from ..execution.decorators import (
    Function,
    Loop,
    innermost,
    markable,
    name_of,
    require_choice,
    unknown_keywords,
)
from ..protocol.specs import Code, ToolKind, ToolSpec
from .schema import Parameters, split_docstring

__all__ = [
    "NativeTool",
    "ToolDeclaration",
    "current_call",
    "declared_tool",
    "idempotent",
    "is_idempotent",
    "native_tool",
    "tool",
]

Permission = Literal["", "allow", "ask", "deny"]

_TOOL = "__callboard_tool__"
_IDEMPOTENT = "__callboard_idempotent__"


@dataclass(frozen=True)
class ToolDeclaration:
    """A function, and what `@tool` said of it.

    The signature is read on first use, so an annotation may name a class defined further down.
    """

    function: Callable[..., Any]
    name: str
    description: str = ""
    read_only: bool = False
    idempotent: bool = False
    timeout: float | None = None
    placement: str = ""
    loop: Loop = "asyncio"
    permission: Permission = ""
    kind: ToolKind | None = None
    paths: tuple[str, ...] = ()
    preview: Callable[..., Any] | None = None
    """Given the tool's arguments, says what the call would do. It must have no effect."""
    warnings: tuple[str, ...] = ()

    @cached_property
    def in_flow(self) -> bool:
        """Whether the function takes `ctx` first, and so runs inside the calling flow."""
        return next(iter(inspect.signature(self.function).parameters), "") == "ctx"

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.name, self.function, skip_first=self.in_flow)

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments to call the function with. Raises InvalidArguments."""
        return self.parameters.check(arguments)

    def settle(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """What `check` gives, as plain data for hooks and approval. Raises InvalidArguments."""
        return self.parameters.settle(arguments)

    def spec(self, code: Code, plugin: str = "") -> ToolSpec:
        """Describe the tool as data. Raises TypeError if its signature makes no schema."""
        bare = isinstance(self.function, functools.partial) and "__doc__" not in vars(self.function)
        docstring = inspect.getdoc(innermost(self.function) if bare else self.function)
        summary, descriptions = split_docstring(docstring or "")
        schema = self.parameters.schema(descriptions)
        if strays := [name for name in self.paths if name not in schema["properties"]]:
            raise TypeError(f"`paths` of the tool {self.name} lists no parameter of it: {strays}.")
        return ToolSpec(
            name=self.name,
            plugin=plugin,
            description=self.description or summary,
            parameters=schema,
            kind=self.kind or ("read" if self.read_only else "other"),
            paths=self.paths,
            has_preview=self.preview is not None,
            read_only=self.read_only or self.kind == "read",
            idempotent=self.idempotent or is_idempotent(self.function),
            permission=self.permission,
            timeout=self.timeout,
            placement=self.placement,
            in_flow=self.in_flow,
            code=code,
        )


@overload
def tool(function: Function, /, **options: Any) -> Function: ...
@overload
def tool(
    *,
    name: str = "",
    description: str = "",
    read_only: bool = False,
    idempotent: bool = False,
    timeout: float | None = None,
    placement: str = "",
    loop: Loop = "asyncio",
    permission: Permission = "",
    kind: ToolKind | None = None,
    paths: str | Sequence[str] = (),
    preview: Callable[..., Any] | None = None,
    **unknown: Any,
) -> Callable[[Function], Function]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Declare a plain or async function as a tool. It stays callable.

    An unknown keyword becomes a warning; a known one with a wrong value raises ValueError.
    """
    if function is None:
        return functools.partial(tool, **options)
    marked = markable(function, _TOOL)
    given = {key: value for key, value in options.items() if value is not None}
    name = given.pop("name", "") or name_of(function)
    paths = given.pop("paths", ())
    known = {key: given.pop(key) for key in _PLAIN_OPTIONS if key in given}
    for keyword, choices in (("loop", Loop), ("permission", Permission), ("kind", ToolKind)):
        if keyword in known:
            require_choice(keyword, known[keyword], get_args(choices))
    if "preview" in known and not callable(known["preview"]):
        raise ValueError(f"`preview` is {known['preview']!r}. Pass a function of the arguments.")
    declaration = ToolDeclaration(
        marked,
        name,
        paths=(paths,) if isinstance(paths, str) else tuple(paths),
        warnings=unknown_keywords("tool", name, given),
        **known,
    )
    setattr(marked, _TOOL, declaration)
    return marked


_PLAIN_OPTIONS = ToolDeclaration.__dataclass_fields__.keys() - {"function", "warnings"}


def declared_tool(candidate: object) -> ToolDeclaration | None:
    """The declaration of `candidate`, or None if it is not a tool."""
    if isinstance(candidate, ToolDeclaration):
        return candidate
    declaration = getattr(candidate, _TOOL, None)
    if not isinstance(declaration, ToolDeclaration) or not callable(candidate):
        return None
    # A bound method, or a decorator above `@tool`, shows the mark of the function inside it.
    same = declaration.function is candidate
    return declaration if same else replace(declaration, function=candidate)


@dataclass(frozen=True)
class NativeTool:
    """A plugin's claim on a tool that Callboard itself has."""

    name: str
    warnings: tuple[str, ...] = ()


def native_tool(name: str, **unknown: Any) -> NativeTool:
    """Claim a built-in tool. Assign the result to a name at the top level of a tool file."""
    return NativeTool(name, unknown_keywords("native_tool", name, unknown))


def idempotent(function: Function) -> Function:
    """Mark a flow's step as safe to run again when a crash left its outcome unknown."""
    marked = markable(function, _IDEMPOTENT)
    setattr(marked, _IDEMPOTENT, True)
    return marked


def is_idempotent(function: object) -> bool:
    """Whether `function`, or the one that it partially applies, is marked `@idempotent`."""
    if getattr(function, _IDEMPOTENT, False) is True:
        return True
    return isinstance(function, functools.partial) and is_idempotent(function.func)
