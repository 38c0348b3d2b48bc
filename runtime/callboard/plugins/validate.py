"""Validates a marketplace for its author. Validation runs the marketplace's code."""

import os
from pathlib import Path

from callboard_actors.core import System
from callboard_actors.protocol.specs import Inline, Problem, Resolve

from .records import Marketplace
from .resolution.environment import resolve_plan
from .resolution.loader import Loader
from .resolution.lookup import Library
from .resolution.request import plan_agent
from .store.index import read_index
from .store.snapshots import Leases, take_snapshot


async def check(system: System, folder: Path, workspace: str) -> tuple[Marketplace, list[Problem]]:
    """Return the marketplace in `folder` and all its problems.

    The folder is read and inspected. Then each plugin is resolved alone, and so is each agent.
    """
    with Leases() as leases:
        loader = Loader(system, leases)
        marketplace = await loader.describe(*take_snapshot(folder, leases))
        library = Library([*await loader.installed(read_index()), marketplace])
        requests = [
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
        for file, request in requests:
            resolved = await resolve_plan(system, library, plan_agent(library, request), request)
            for problem in (
                resolved.resolution.warnings if resolved.resolution else resolved.problems
            ):
                placed = {"file": file, "message": f"{file}: {problem.message}"}
                found = problem if problem.file else problem.model_copy(update=placed)
                problems.setdefault(problem.message, found)
    if not requests and not problems and not marketplace.plugins:
        message = f"{folder} holds no plugin and no agent. Put each plugin in plugins/NAME/."
        return marketplace, [Problem(code="marketplace_invalid", message=message)]
    return marketplace, list(problems.values())
