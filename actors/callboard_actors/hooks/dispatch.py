"""Sends an event to the matching hooks, and merges their replies. It imports no plugin code."""

import re
from collections.abc import Sequence

import trio

from callboard_bus import Message

from ..config.logging import debug
from ..core import System
from ..protocol.hooks import HookEvent, HookReply, Verdict, merge
from ..protocol.specs import Code, Defaults, HookSpec
from ..tools.routing import plugin_host

TIMEOUT = 30.0
"""The seconds that one hook may take, including the start of its node."""

_HOST = "callboard_actors.hooks.host:HookHost"
_NO_VERDICT = Verdict()
_UNCONFIGURED = Defaults.model_construct()


class RunHook(Message[HookReply]):
    """Asks a `HookHost` to run the hook at `code` on an event."""

    code: Code
    event: HookEvent
    overlay: str = ""


class HookDispatcher:
    """Runs the hooks that apply to one task, in the order of `specs`."""

    def __init__(
        self,
        system: System,
        specs: Sequence[HookSpec],
        workspace: str,
        timeout: float = TIMEOUT,
        defaults: Defaults = _UNCONFIGURED,
    ) -> None:
        self._defaults = defaults
        self._system, self._workspace, self._timeout = system, workspace, timeout
        self._by_event: dict[str, list[HookSpec]] = {}
        for spec in specs:
            self._by_event.setdefault(spec.event, []).append(spec)
        self._matches: dict[tuple[str, str], list[HookSpec]] = {}

    def wants(self, event: str, tool_name: str = "") -> bool:
        """Return whether any hook would run, so that callers can skip building the event."""
        return event in self._by_event and bool(self._matching(event, tool_name))

    async def fire(self, event: HookEvent) -> Verdict:
        """Run each matching hook in order, even after a refusal. Raises only if cancelled."""
        await trio.lowlevel.checkpoint_if_cancelled()
        if not event.cwd:
            event = event.model_copy(update={"cwd": self._workspace})
        verdict = _NO_VERDICT
        for spec in self._matching(event.event, event.tool_name):
            reply = await self._ask(spec, event)
            if self._defaults.debug:
                trigger = f"{event.event} {event.tool_name}".strip()
                debug("hooks", f"{spec.id} on {trigger}: {reply.failure or reply.decision}")
            verdict = merge(verdict, spec, reply)
            if verdict.answer is not None:
                event = event.model_copy(update={"answer": verdict.answer})
        return verdict

    def _matching(self, event: str, tool_name: str) -> list[HookSpec]:
        if (event, tool_name) not in self._matches:
            self._matches[event, tool_name] = [
                spec
                for spec in self._by_event.get(event, ())
                if not (spec.tools and tool_name) or re.fullmatch(spec.tools, tool_name)
            ]
        return self._matches[event, tool_name]

    async def _ask(self, spec: HookSpec, event: HookEvent) -> HookReply:
        message = RunHook(code=spec.code, event=event, overlay=self._defaults.overlay)
        timeout = spec.timeout or self._timeout
        with trio.move_on_after(timeout):
            try:
                host = await plugin_host(
                    self._system, "hooks", _HOST, spec.plugin, spec.code, self._workspace
                )
                return await host.ask(message, until_stopped=True)
            except Exception as error:
                return HookReply(failure=str(error) or type(error).__name__)
        return HookReply(failure=f"it did not answer within {timeout:g} s")
