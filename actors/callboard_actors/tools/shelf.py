"""The declarations that a host has loaded."""

from collections.abc import Callable
from typing import Generic, TypeVar

import outcome
import trio

from callboard_bus import Refusal

from ..machine.loading import load
from ..tasks.resolution import Code
from .running import explain

Declaration = TypeVar("Declaration")


class CodeUnavailable(Refusal):
    """A tool's or a hook's function cannot be found or imported, so it did not run."""


class Shelf(Generic[Declaration]):
    """Loads each declaration once. `declared` turns a loaded object into it, or into None."""

    def __init__(self, declared: Callable[[object], Declaration | None]) -> None:
        self._declared = declared
        self._loaded: dict[Code, Declaration] = {}
        self._loading = trio.Lock()

    async def get(self, code: Code) -> Declaration:
        """Raises CodeUnavailable. A failure is not remembered, so the next call tries again."""
        if (declaration := self._loaded.get(code)) is None:
            async with self._loading:
                declaration = self._loaded.get(code) or await self._load(code)
                self._loaded[code] = declaration
        return declaration

    async def _load(self, code: Code) -> Declaration:
        # In a thread, so that a slow import holds up no running call. It is not interrupted by a
        # cancel: a library that is half imported would stay broken for the life of the node.
        loaded = await trio.to_thread.run_sync(outcome.capture, lambda: self._declared(load(code)))
        if isinstance(loaded, outcome.Error):
            reason = explain(loaded.error)
        elif (declaration := loaded.unwrap()) is None:
            reason = "it has lost its decorator"
        else:
            return declaration
        what = f"{code.name} in {code.file}" if code.name else code.file
        raise CodeUnavailable(f"{what} cannot be loaded: {reason}")
