"""`callboard ps`: lists the nodes and actors that are running."""

import sys

from ..formatting.text import table
from .options import Json
from .output import note, print_json, show


def ps(as_json: Json = False) -> None:
    """Show the nodes and actors of every live supervisor."""
    import trio

    from ..supervisor.discovery import system_statuses

    status = trio.run(system_statuses)
    if as_json:
        print_json(status.model_dump())
    elif not status.nodes:
        note("Nothing is running.")
    else:
        nodes = ((n.name, n.host, n.pid, n.load, ",".join(n.labels)) for n in status.nodes)
        actors = (
            (actor.name, actor.kind, actor.node or f"waiting {actor.waiting}", actor.restarts)
            for actor in status.actors
        )
        show([*table(("NODE", "HOST", "PID", "LOAD", "LABELS"), *nodes), ""], sys.stdout)
        show(table(("ACTOR", "KIND", "NODE", "RESTARTS"), *actors), sys.stdout)
