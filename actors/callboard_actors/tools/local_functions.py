"""Functions that the caller passes as `tools=`, which run in the caller's own process.

A tool's spec is stored in the journal, and a later process may use it. The spec therefore
identifies the function by values that are the same in that process: the module, the qualified name,
a hash of the code and of its captured constants, and an index among the functions that agree in all
of these. The address `fit#3fa2c1d09b7e#0` resolves to the first of these that exists:

1. The function that was given this address.
2. The only passed function whose address differs from it in the index alone.
3. The attribute `fit` of the module. This step is skipped if the name is in angle brackets, which
   mean that the function was never importable by that name.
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


class _FunctionRegistry:
    """The functions that were passed to one runtime. They are kept until it closes."""

    def __init__(self, system: System) -> None:
        here = system.local.name
        self._placement = CALLER if here == MAIN.name else f"node:{here}"
        self._specs: dict[tuple[int, int], ToolSpec] = {}
        self._by_stem: dict[tuple[str, str], list[ToolDeclaration]] = {}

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
        module, name = _module_and_name(function)
        # A digest of Callboard's own function would change from one release to the next.
        stem = name if module == OUTPUT_CHECK else f"{name}#{_digest(declaration)}"
        candidates = self._by_stem.setdefault((module, stem), [])
        if declaration.in_flow and name.startswith("<"):
            raise TypeError(
                f"{declaration.name} takes `ctx`, so it runs in its flow's process and must be "
                "importable there. Define it at the top level of a module, or rename `ctx`."
            )
        address = name if declaration.in_flow else f"{stem}#{len(candidates)}"
        spec = declaration.spec(Code(root="", file=module, name=address))
        candidates.append(declaration)
        permission = spec.permission or "allow"
        return spec.model_copy(update={"placement": self._placement, "permission": permission})

    def find(self, code: Code) -> ToolDeclaration | None:
        stem, _, number = code.name.rpartition("#")
        candidates = self._by_stem.get((code.file, stem), [])
        if len(candidates) == 1:
            return candidates[0]
        return candidates[int(number)] if candidates and int(number) < len(candidates) else None


async def caller_tools(
    system: System, functions: Iterable[Callable[..., Any]]
) -> tuple[ToolSpec, ...]:
    """Register functions of this process as tools, and return their specs.

    The same functions always give equal specs. Their placement is `caller`, or `node:NAME` if an
    actor on a worker node passes them. Lambdas are named `lambda`, `lambda_2` and so on.

    Raises:
        TypeError: A function cannot be a tool.
    """
    specs = [system.attached(_FunctionRegistry).add(function) for function in functions]
    if specs:
        await caller_host(system, system.local)
    seen = Counter[str]()
    for index, spec in enumerate(specs):
        seen[spec.name] += 1
        if spec.name == "lambda" and seen[spec.name] > 1:
            specs[index] = spec.model_copy(update={"name": f"lambda_{seen[spec.name]}"})
    return tuple(specs)


class LocalToolHost(ToolHost):
    """The tool host in the caller's process. Callboard never patches or kills that process."""

    cancel_timeout = 1.25

    async def on_start(self) -> None:
        """Do nothing, so that the caller's `subprocess` module is not patched."""

    async def find(self, code: Code) -> ToolDeclaration:
        if declaration := self.system.attached(_FunctionRegistry).find(code):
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


def _module_and_name(function: Callable[..., Any]) -> tuple[str, str]:
    """Return the function's module and name, with the name in `<>` if it cannot be imported."""
    inner = innermost(function)
    module = getattr(inner, "__module__", None) or ""
    name = getattr(inner, "__qualname__", type(inner).__qualname__)
    with suppress(AttributeError, KeyError):
        found: object = reduce(getattr, name.split("."), sys.modules[module])
        if found is function:
            return module, name
    return module, f"<{name}>"


def _digest(declaration: ToolDeclaration) -> str:
    """Return a hash that tells lambdas and closures apart, and is the same in every process."""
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
