"""The route that lists the nodes and actors of the server's supervisor."""

from pydantic import BaseModel

from callboard_actors.core.messages import ActorInfo, NodeInfo

from ..routing import ApiRoutes
from ..service import Service

api = ApiRoutes()


class NodeState(NodeInfo):
    """A node, and whether it is responding."""

    answers: bool
    """Whether the node responded in time."""


class ActorState(ActorInfo):
    """An actor, with the size of its mailbox."""

    queued: int | None
    """The number of messages in its mailbox, or null if its node is not responding."""
    handling: int | None
    """The number of messages that it is handling, or null if its node is not responding."""


class NodeList(BaseModel):
    """The nodes and actors of the server's supervisor."""

    nodes: list[NodeState]
    actors: list[ActorState]


@api.get("/nodes")
async def list_nodes(service: Service) -> NodeList:
    """List the supervisor's nodes and actors, as `callboard ps` does, with their mailbox sizes."""
    status = await service.runtime.ps()
    replies = await service.mailbox_stats.read([node.address for node in status.nodes])
    nodes = [NodeState(**dict(node), answers=node.address in replies) for node in status.nodes]
    responding = {node.name for node in nodes if node.answers}
    # A named actor is listed by its name, which is its id without the serial number.
    sizes = {
        name: size
        for reply in replies.values()
        for id, size in reply.items()
        for name in (id, id.rpartition("#")[0])
    }
    actors = []
    for actor in status.actors:
        idle = (0, 0) if actor.node in responding else (None, None)
        queued, handling = sizes.get(actor.name, idle)
        actors.append(ActorState(**dict(actor), queued=queued, handling=handling))
    return NodeList(nodes=nodes, actors=actors)
