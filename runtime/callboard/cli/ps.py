"""`callboard ps`."""

import sys

from ..formatting.text import table
from .options import Json
from .output import note, print_json, show


def ps(as_json: Json = False) -> None:
    """Show the nodes and actors of every live supervisor."""
    import trio

    from ..supervisor.discovery import system_statuses

    roster = trio.run(system_statuses)
    if as_json:
        print_json(roster.model_dump())
    elif not roster.nodes:
        note("Nothing is running.")
    else:
        nodes = ((n.name, n.host, n.pid, n.load, ",".join(n.labels)) for n in roster.nodes)
        actors = (
            (actor.name, actor.kind, actor.node or f"waiting {actor.waiting}", actor.restarts)
            for actor in roster.actors
        )
        show([*table(("NODE", "HOST", "PID", "LOAD", "LABELS"), *nodes), ""], sys.stdout)
        show(table(("ACTOR", "KIND", "NODE", "RESTARTS"), *actors), sys.stdout)
