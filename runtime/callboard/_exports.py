"""Lazy exports, read from a module's stub file.

Editors and type checkers read the same stub, so each public name is listed once. The library
`lazy-loader` does the same, but it cannot export a name from another top-level package.
"""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(
    module: str, file: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return `__getattr__`, `__dir__` and `__all__` for `module`, whose source is `file`."""
    with open(f"{file}i", "rb") as stub:
        statements = ast.parse(stub.read()).body
    sources = {
        alias.name: "." * statement.level + str(statement.module)
        for statement in statements
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }
    names = sorted(sources)

    def get(name: str) -> Any:
        if name not in sources:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        value = getattr(import_module(sources[name], __package__), name)
        setattr(sys.modules[module], name, value)
        return value

    return get, names.copy, names
