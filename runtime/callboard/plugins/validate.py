"""Finds everything that is wrong with a marketplace, for its author. This runs its code."""

import os
from pathlib import Path

from callboard_actors.core import System
from callboard_actors.protocol.specs import Inline, Problem, Resolve

from .records import Marketplace
from .resolution.environment import carry_out
from .resolution.loader import Loader, take_snapshot
from .resolution.lookup import Library
from .resolution.request import plan_agent
from .store.index import read_index
from .store.snapshots import Leases

ADVISORY = frozenset(
    {"unknown_key", "fragment_budget", "native_tool_unknown", "flow_shadowed"}
    | {"subagent_tool_left_out", "hook_quoting", "hook_cannot_guard", "hooks_disabled"}
)
"""The codes of problems that lose nothing which could have worked."""


async def check(system: System, folder: Path, workspace: str) -> tuple[Marketplace, list[Problem]]:
    """Read and describe the folder, then resolve each of its plugins alone, and each agent."""
    with Leases() as leases:
        loader = Loader(system, leases)
        marketplace = await loader.describe(*take_snapshot(folder, leases))
        library = Library([*await loader.installed(read_index()), marketplace])
        trials = [
            (
                os.path.relpath(plugin.root, marketplace.root),
                Resolve(add=(plugin.ref,), inline=Inline(), workspace=workspace),
            )
            for plugin in marketplace.plugins
            if not plugin.remote
        ] + [
            (file, Resolve(agent=f"{marketplace.name}/{id}", workspace=workspace))
            for id, file in marketplace.file_of_agent.items()
        ]
        problems = {problem.message: problem for problem in marketplace.all_problems()}
        for file, request in trials:
            resolved = await carry_out(system, library, plan_agent(library, request), request)
            for problem in (
                resolved.resolution.warnings if resolved.resolution else resolved.problems
            ):
                placed = {"file": file, "message": f"{file}: {problem.message}"}
                found = problem if problem.file else problem.model_copy(update=placed)
                problems.setdefault(problem.message, found)
    if not trials and not problems and not marketplace.plugins:
        message = f"{folder} holds no plugin and no agent. Put each plugin in plugins/NAME/."
        return marketplace, [Problem(code="marketplace_invalid", message=message)]
    return marketplace, list(problems.values())
