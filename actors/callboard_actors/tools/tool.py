"""The declarations that plugin authors use: `@tool`, `native_tool` and `@idempotent`."""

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
    name_of,
    require_choice,
    unknown_keywords,
    wrap_for_attribute,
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
    """A function together with its `@tool` options.

    The signature is read on first use, so an annotation may name a class that is defined later in
    the file.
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
    """A function of the tool's arguments that describes the call. It must have no side effects."""
    warnings: tuple[str, ...] = ()

    @cached_property
    def in_flow(self) -> bool:
        """Whether the function takes `ctx` first, and so runs inside the calling flow."""
        return next(iter(inspect.signature(self.function).parameters), "") == "ctx"

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.name, self.function, skip_first=self.in_flow)

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments for the function, or raise InvalidArguments."""
        return self.parameters.check(arguments)

    def normalize(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the result of `check` as plain data, for hooks and approval."""
        return self.parameters.normalize(arguments)

    def spec(self, code: Code, plugin: str = "") -> ToolSpec:
        """Return the tool's spec. Raise TypeError if no schema can be made from its signature."""
        bare = isinstance(self.function, functools.partial) and "__doc__" not in vars(self.function)
        docstring = inspect.getdoc(innermost(self.function) if bare else self.function)
        summary, descriptions = split_docstring(docstring or "")
        schema = self.parameters.schema(descriptions)
        if unknown := [name for name in self.paths if name not in schema["properties"]]:
            raise TypeError(
                f"`paths` of the tool {self.name} lists {unknown}, which it does not take. "
                "List only the names of its parameters."
            )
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
    """Declare a plain or async function as a tool that models and flows can call.

    The schema comes from the signature, and the description from the docstring. The function stays
    callable. If its first parameter is `ctx`, it runs inside the calling flow. An unknown keyword
    gives a warning.

    Args:
        name: The tool's name. The default is the function's name.
        description: The text that the model reads. The default is the docstring.
        read_only: The tool changes nothing. It counts as `read` for approval, and may run again
            after a crash.
        idempotent: Running the tool twice is harmless, so it may run again after a crash.
        timeout: The seconds after which a call is cancelled.
        placement: Where the tool runs: `"caller"`, a machine's label, or `"node:NAME"`.
        loop: The library that an async tool awaits: `"asyncio"` or `"trio"`.
        permission: `"allow"`, `"ask"` or `"deny"`, which overrides the approval policy.
        kind: What the tool does, for approval: `"read"`, `"write"`, `"shell"`, `"network"`,
            `"memory"` or `"other"`.
        paths: The parameters that name files or lists of files.
        preview: A function of the same arguments that returns what an approval question shows. It
            must have no side effects.

    Raises:
        TypeError: The decorated object is not callable.
        ValueError: `loop`, `permission`, `kind` or `preview` has an invalid value.

    Example:
        @tool(read_only=True)
        def add(a: int, b: int) -> int:
            "Add two numbers."
            return a + b
    """
    if function is None:
        return functools.partial(tool, **options)
    marked = wrap_for_attribute(function, _TOOL)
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
    """Return the declaration of `candidate`, or None if it is not a tool."""
    if isinstance(candidate, ToolDeclaration):
        return candidate
    declaration = getattr(candidate, _TOOL, None)
    if not isinstance(declaration, ToolDeclaration) or not callable(candidate):
        return None
    # A bound method, or a decorator above `@tool`, exposes the inner function's declaration.
    same = declaration.function is candidate
    return declaration if same else replace(declaration, function=candidate)


@dataclass(frozen=True)
class NativeTool:
    """A plugin's declaration that it uses one of Callboard's built-in tools."""

    name: str
    warnings: tuple[str, ...] = ()


def native_tool(name: str, **unknown: Any) -> NativeTool:
    """Add one of Callboard's built-in tools to a plugin.

    Assign the result to a name at the top level of a tool file. Any other keyword gives a warning.

    Args:
        name: The name of the built-in tool.

    Example:
        read = native_tool("fs_read_file")
    """
    return NativeTool(name, unknown_keywords("native_tool", name, unknown))


def idempotent(function: Function) -> Function:
    """Mark a flow's step as safe to run again when a crash has left its outcome unknown.

    Example:
        @idempotent
        def save(path: str, text: str) -> None:
            Path(path).write_text(text)
    """
    marked = wrap_for_attribute(function, _IDEMPOTENT)
    setattr(marked, _IDEMPOTENT, True)
    return marked


def is_idempotent(function: object) -> bool:
    """Return whether `function`, or the one that it partially applies, is `@idempotent`."""
    if getattr(function, _IDEMPOTENT, False) is True:
        return True
    return isinstance(function, functools.partial) and is_idempotent(function.func)
