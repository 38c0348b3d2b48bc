"""Fault injection: delays, errors and crashes of tool calls, drawn from a seed and a call's name.

A name does not depend on timing, so a rerun has the same faults. The fault is stored in the call's
intent, and the code that delivers the call applies it.
"""

from fnmatch import fnmatchcase
from random import Random
from typing import Annotated

import trio
from pydantic import Field

from callboard_bus import Data

Chance = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class InjectedFault(Data):
    """The fault that was drawn for one tool call."""

    delay: float = 0
    error: bool = False
    """If True, the call fails and its tool does not run."""
    kill: bool = False
    """If True, the tool's node is killed after the tool has run, and the result is lost."""

    async def inject(self, tool: str) -> str:
        """Sleep for the delay. Return the error that replaces the call, or an empty string."""
        await trio.sleep(self.delay)
        return f"{tool} failed (an injected fault)" if self.error else ""


class Faults(Data, extra="forbid"):
    """The faults to inject into the tool calls of a task and its descendants.

    Faults(tool_latency=(0.1, 0.5), tool_errors=0.05, tools="fs_*", seed=1)
    """

    tool_latency: Seconds | tuple[Seconds, Seconds] = 0
    """The seconds that are added to each call, or the range from which they are drawn."""
    tool_errors: Chance = 0
    """The probability that a call fails without running its tool."""
    node_kills: Chance = 0
    """The probability that the tool's node is killed after the tool has run."""
    tools: str = "*"
    """A glob pattern for the names of the affected tools."""
    seed: int = 0

    def draw(self, call: str, tool: str) -> InjectedFault | None:
        """Return the fault for the call named `call`, or None if its tool is not affected."""
        if not fnmatchcase(tool, self.tools):
            return None
        chance, latency = Random(ascii((self.seed, call))), self.tool_latency
        return InjectedFault(
            error=chance.random() < self.tool_errors,
            kill=chance.random() < self.node_kills,
            delay=chance.uniform(*latency) if isinstance(latency, tuple) else latency,
        )
