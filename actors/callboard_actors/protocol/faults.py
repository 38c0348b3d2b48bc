"""Faults on purpose: what is to go wrong with a tool call, drawn from a seed and the call's name.

A name does not depend on timing, so a rerun meets the same faults. The draw is part of the call's
intent, and is carried out by whoever delivers the call.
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
    delay: float = 0
    error: bool = False
    """The call fails, and its tool does not run."""
    kill: bool = False
    """The tool's node dies once the tool has run, and takes the result with it."""

    async def strike(self, tool: str) -> str:
        """Wait out the delay. Gives the error that takes the call's place, if there is one."""
        await trio.sleep(self.delay)
        return f"{tool} failed (an injected fault)" if self.error else ""


class Faults(Data, extra="forbid"):
    tool_latency: Seconds | tuple[Seconds, Seconds] = 0
    """Seconds added to each call, or the range that they are drawn from."""
    tool_errors: Chance = 0
    node_kills: Chance = 0
    tools: str = "*"
    """A pattern for the names of the tools that suffer."""
    seed: int = 0

    def draw(self, call: str, tool: str) -> InjectedFault | None:
        if not fnmatchcase(tool, self.tools):
            return None
        chance, latency = Random(ascii((self.seed, call))), self.tool_latency
        return InjectedFault(
            error=chance.random() < self.tool_errors,
            kill=chance.random() < self.node_kills,
            delay=chance.uniform(*latency) if isinstance(latency, tuple) else latency,
        )
