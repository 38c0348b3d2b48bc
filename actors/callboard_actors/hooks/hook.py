"""The `@hook` decorator, with which plugin authors declare hooks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from ..execution.decorators import (
    Function,
    Loop,
    name_of,
    require_choice,
    unknown_keywords,
    wrap_for_attribute,
)
from ..protocol.hooks import EVENTS, HookEvent
from ..protocol.specs import Code, HookSpec

__all__ = ["HookDeclaration", "HookEvent", "declared_hook", "hook"]

_HOOK = "__callboard_hook__"


@dataclass(frozen=True)
class HookDeclaration:
    """A hook's function and the arguments of its `@hook` decorator."""

    function: Callable[..., Any]
    event: str
    id: str
    before: tuple[str, ...]
    after: tuple[str, ...]
    tools: str
    fail_closed: bool
    loop: Loop
    warnings: tuple[str, ...]

    def spec(self, code: Code, plugin: str) -> HookSpec:
        """Return the hook as data. A name without a dot in `before` or `after` is in `plugin`."""

        def qualified(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(name if "." in name else f"{plugin}.{name}" for name in names)

        return HookSpec(
            id=f"{plugin}.{self.id}",
            plugin=plugin,
            event=self.event,
            tools=self.tools,
            before=qualified(self.before),
            after=qualified(self.after),
            fail_closed=self.fail_closed,
            code=code,
        )


def hook(
    event: str,
    *,
    id: str = "",
    before: str | Sequence[str] | None = None,
    after: str | Sequence[str] | None = None,
    tools: str = "",
    fail_closed: bool = True,
    loop: Loop = "asyncio",
    **unknown: Any,
) -> Callable[[Function], Function]:
    """Declare a plain or async function of one `HookEvent` as a hook. It remains callable.

    `event` is the name of the event to run on, and `tools` is a regular expression that the whole
    name of a tool must match. `before` and `after` order this hook relative to the hooks that they
    name. With `fail_closed`, a hook that fails refuses the action that it guards. `loop` is the
    event loop of an async function, and `id` defaults to the function's name.

    An unknown keyword becomes a warning. An unknown event or an invalid `tools` expression raises
    `ValueError`, so that a guard that would never run does not appear to be installed.

        @hook("tool_call", tools="shell_bash")
        def no_sudo(event):
            if "sudo" in event.tool_input["command"]:
                return {"decision": "deny", "reason": "Do not use sudo."}
    """
    if callable(event):
        raise TypeError('@hook needs an event, as in @hook("tool_call").')
    require_choice("event", event, EVENTS)
    require_choice("loop", loop, get_args(Loop))
    try:
        re.compile(tools)
    except re.error as error:
        raise ValueError(
            f"`tools` is {tools!r}, which is not a regular expression: {error}. "
            "Write it like 'fs_.*|shell_bash'."
        ) from None

    def declare(function: Function) -> Function:
        marked = wrap_for_attribute(function, _HOOK)
        name = id or name_of(function)
        warnings = unknown_keywords("hook", name, unknown)
        declaration = HookDeclaration(
            marked, event, name, _names(before), _names(after), tools, fail_closed, loop, warnings
        )
        if hasattr(function, _HOOK):
            raise TypeError(f"{name} has two @hook decorators. Write one function for each event.")
        setattr(marked, _HOOK, declaration)
        return marked

    return declare


def declared_hook(candidate: object) -> HookDeclaration | None:
    """Return the declaration of `candidate`, or None if it is not a hook."""
    declaration = getattr(candidate, _HOOK, None)
    if not isinstance(declaration, HookDeclaration) or not callable(candidate):
        return None
    return replace(declaration, function=candidate)


def _names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    if not names:
        return ()
    return (names,) if isinstance(names, str) else tuple(names)
