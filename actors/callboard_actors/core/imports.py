"""Resolves a wire name to its class or function, importing its module if needed."""

import sys
from functools import reduce
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from callboard_bus import Refusal
from callboard_bus.messages import MAIN_ALIAS, classes

UNGUARDED = (
    "A worker node has to import {path} to find {name}, and that would run the whole script "
    'again. Put the code that starts it under `if __name__ == "__main__":`.'
)
"""The error message for a main script that has no `__main__` guard."""


class NotImportable(Refusal):
    """A node cannot import a class or function that it was asked to use."""


class MainScript(NamedTuple):
    """The file and package of the user's main script."""

    path: str
    package: str


script: MainScript | None = None
"""In a worker node, the user's main script. It is imported only if one of its names is needed."""
_unguarded: NotImportable | None = None
"""The error to raise if the main script opens a runtime while a worker node imports it."""


def refuse_while_importing_main() -> None:
    """Raise if a node is importing the main script, which would start nodes recursively."""
    if _unguarded is not None:
        raise _unguarded


def main_script() -> MainScript:
    main = sys.modules["__main__"]
    path = getattr(main, "__file__", None)
    return MainScript(str(Path(path).absolute()) if path else "", main.__package__ or "")


def find(name: str) -> Any:
    """Return the object called `module:qualname`. Raises `NotImportable` if that fails."""
    if (cls := classes.get(name)) is not None:
        return cls
    module_name, _, qualname = name.partition(":")
    if "<" in qualname:
        raise NotImportable(
            f"{name} is defined inside a function, so another process cannot import it. Move it "
            "to the top level of its module."
        )
    try:
        module = _main(qualname) if module_name == "__main__" else import_module(module_name)
        return reduce(getattr, qualname.split("."), module)
    except (ImportError, AttributeError) as error:
        raise NotImportable(
            f"The node cannot import {name} ({error}). Define it at the top level of a module on "
            "sys.path."
        ) from error


def _main(name: str) -> ModuleType:
    global _unguarded
    if script is None:
        return sys.modules["__main__"]
    if MAIN_ALIAS in sys.modules:
        return sys.modules[MAIN_ALIAS]
    if not Path(script.path).is_file():
        raise NotImportable(
            f"{name} was defined in a notebook or at a prompt, which a worker node cannot "
            "import. Move it to a module, or spawn it on `runtime.local`."
        )
    unguarded = NotImportable(UNGUARDED.format(path=script.path, name=name))
    if b"__main__" not in Path(script.path).read_bytes():
        raise unguarded
    module = sys.modules[MAIN_ALIAS] = ModuleType(MAIN_ALIAS)
    module.__file__, module.__package__ = script.path, script.package
    _unguarded = unguarded
    try:
        SourceFileLoader(MAIN_ALIAS, script.path).exec_module(module)
    except BaseException as error:
        del sys.modules[MAIN_ALIAS]
        if "from inside a run" in str(error):
            raise unguarded from error
        raise
    finally:
        _unguarded = None
    return module
