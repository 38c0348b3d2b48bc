"""Functions that the caller passes as `tools=`, which run in the caller's own process.

A spec is stored in the journal and may be used by a later process, so it names its function by
what would be the same there: module, qualified name, a digest of its code and of the constants that
it captured, and a number that counts the functions which agree in all of these. The address
`fit#3fa2c1d09b7e#0` is matched by, in this order:

1. the function that was given it;
2. the only function passed that differs from it in number alone;
3. the attribute `fit` of the module, unless the name is in angle brackets, which says that the
   function was not to be found there in the first place.
"""

import hashlib
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, reduce
from pathlib import PurePath
from typing import Any

from ..core import System
from ..core.nodes.pool import CALLER
from ..execution.decorators import innermost
from ..execution.loader import CodeUnavailable
from ..protocol.builtin_ids import OUTPUT_CHECK
from ..protocol.specs import Code, ToolSpec
from .host import ToolHost, as_tool
from .routing import MAIN, caller_host
from .tool import ToolDeclaration

_CONSTANTS = (str, bytes, int, float, PurePath, type(None))


class _Registry:
    """The functions passed to one runtime. They are kept until it closes."""

    def __init__(self, system: System) -> None:
        here = system.local.name
        self._placement = CALLER if here == MAIN.name else f"node:{here}"
        self._specs: dict[tuple[int, int], ToolSpec] = {}
        self._alike: dict[tuple[str, str], list[ToolDeclaration]] = {}

    def add(self, function: Callable[..., Any]) -> ToolSpec:
        key = id(function), 0
        if inspect.ismethod(function):  # Each `thing.method` is a new object, but the same tool.
            key = id(function.__self__), id(function.__func__)
        if key not in self._specs:
            self._specs[key] = self._describe(function)
        return self._specs[key]

    def _describe(self, function: Callable[..., Any]) -> ToolSpec:
        if not callable(function):
            raise TypeError(f"`tools` holds {function!r}. Pass the function itself, uncalled.")
        declaration = as_tool(function)
        module, name = _home_of(function)
        # A digest of Callboard's own function would change from one release to the next.
        stem = name if module == OUTPUT_CHECK else f"{name}#{_digest(declaration)}"
        alike = self._alike.setdefault((module, stem), [])
        if declaration.in_flow and name.startswith("<"):
            raise TypeError(
                f"{declaration.name} takes `ctx`, so it runs in its flow's process and must be "
                "importable there. Define it at the top level of a module, or rename `ctx`."
            )
        address = name if declaration.in_flow else f"{stem}#{len(alike)}"
        spec = declaration.spec(Code(root="", file=module, name=address))
        alike.append(declaration)
        permission = spec.permission or "allow"
        return spec.model_copy(update={"placement": self._placement, "permission": permission})

    def find(self, code: Code) -> ToolDeclaration | None:
        stem, _, number = code.name.rpartition("#")
        alike = self._alike.get((code.file, stem), [])
        if len(alike) == 1:
            return alike[0]
        return alike[int(number)] if alike and int(number) < len(alike) else None


async def caller_tools(
    system: System, functions: Iterable[Callable[..., Any]]
) -> tuple[ToolSpec, ...]:
    """Offer functions of this process as tools. The same functions give equal specs.

    Their placement is `caller`, or `node:NAME` if an actor on a worker node passes them.
    Lambdas are named `lambda`, `lambda_2` and so on. Raises TypeError for a function that cannot
    be a tool.
    """
    specs = [system.attached(_Registry).add(function) for function in functions]
    if specs:
        await caller_host(system, system.local)
    seen = Counter[str]()
    for index, spec in enumerate(specs):
        seen[spec.name] += 1
        if spec.name == "lambda" and seen[spec.name] > 1:
            specs[index] = spec.model_copy(update={"name": f"lambda_{seen[spec.name]}"})
    return tuple(specs)


class LocalToolHost(ToolHost):
    """The tool host in the caller's process, which is neither patched nor ever killed."""

    patience = 1.25

    async def on_start(self) -> None:
        """Leaves `subprocess` as it is."""

    async def find(self, code: Code) -> ToolDeclaration:
        if declaration := self.system.attached(_Registry).find(code):
            return declaration
        name = code.name.partition("#")[0]
        if name == code.name:
            return await super().find(code)
        cause = ""
        if not name.startswith("<"):
            try:
                return await super().find(code.model_copy(update={"name": name}))
            except CodeUnavailable as error:
                cause = f" ({error})"
        raise CodeUnavailable(
            f"The tool {name.strip('<>')} was a function of the program that started this task, "
            f"and this process does not have it{cause}. Resume from that program, passing the "
            "same functions as `tools=`."
        )


def _home_of(function: Callable[..., Any]) -> tuple[str, str]:
    """The function's module and name. The name is bracketed if importing gives something else."""
    inner = innermost(function)
    module = getattr(inner, "__module__", None) or ""
    name = getattr(inner, "__qualname__", type(inner).__qualname__)
    with suppress(AttributeError, KeyError):
        found: object = reduce(getattr, name.split("."), sys.modules[module])
        if found is function:
            return module, name
    return module, f"<{name}>"


def _digest(declaration: ToolDeclaration) -> str:
    """Tells apart two lambdas, or two closures over different values, alike in every process."""
    function, inner = declaration.function, innermost(declaration.function)
    values: list[object] = [declaration.name]
    if code := getattr(inner, "__code__", None):
        values += [code.co_code, *code.co_names, *code.co_consts, *(inner.__defaults__ or ())]
        for cell in inner.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                values.append(cell.cell_contents)
    if isinstance(function, partial):
        values += [*function.args, *function.keywords.values()]
    constants = [value for value in values if isinstance(value, _CONSTANTS)]
    return hashlib.sha256(ascii(constants).encode()).hexdigest()[:12]
