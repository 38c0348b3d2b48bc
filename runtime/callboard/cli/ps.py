"""`callboard ps`: lists the nodes and actors that are running."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..formatting.text import table
from .options import Json
from .output import note, print_json, show

if TYPE_CHECKING:
    from callboard_actors.core.messages import ActorInfo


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
            (
                "  " * depth + actor.name,
                actor.kind,
                actor.node or f"waiting {actor.waiting}",
                actor.restarts,
            )
            for depth, actor in _as_trees(status.actors)
        )
        show([*table(("NODE", "HOST", "PID", "LOAD", "LABELS"), *nodes), ""], sys.stdout)
        show(table(("ACTOR", "KIND", "NODE", "RESTARTS"), *actors), sys.stdout)


def _as_trees(actors: list[ActorInfo]) -> Iterator[tuple[int, ActorInfo]]:
    """Yield each actor with its depth, after its parent. Each supervisor starts a new tree."""
    roots: list[ActorInfo] = []
    children: dict[int, list[ActorInfo]] = {}
    named: dict[str, ActorInfo] = {}
    for actor in actors:  # A parent is listed before its children.
        named[actor.name] = actor
        siblings = children.setdefault(id(named[actor.parent]), []) if actor.parent else roots
        siblings.append(actor)
    pending = [(0, root) for root in reversed(roots)]
    while pending:
        depth, actor = pending.pop()
        yield depth, actor
        pending += ((depth + 1, child) for child in reversed(children.get(id(actor), ())))
