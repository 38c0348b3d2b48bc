"""This supervisor's nodes and actors."""

from pydantic import BaseModel

from callboard_actors.core.messages import ActorInfo, NodeInfo

from ..endpoints import ApiRoutes
from ..service import Service

api = ApiRoutes()


class NodeState(NodeInfo):
    answers: bool


class ActorState(ActorInfo):
    queued: int | None
    """Messages in its mailbox. Null while its node does not answer."""
    handling: int | None


class Cluster(BaseModel):
    nodes: list[NodeState]
    actors: list[ActorState]


@api.get("/nodes")
async def list_nodes(service: Service) -> Cluster:
    """List this supervisor's nodes and actors, as `callboard ps` does, with their queues."""
    roster = await service.runtime.ps()
    replies = await service.backlogs.of([node.address for node in roster.nodes])
    nodes = [NodeState(**dict(node), answers=node.address in replies) for node in roster.nodes]
    answering = {node.name for node in nodes if node.answers}
    # A named actor is listed by its name, which is its id without the serial number.
    depths = {
        name: depth
        for reply in replies.values()
        for id, depth in reply.items()
        for name in (id, id.rpartition("#")[0])
    }
    actors = []
    for actor in roster.actors:
        idle = (0, 0) if actor.node in answering else (None, None)
        queued, handling = depths.get(actor.name, idle)
        actors.append(ActorState(**dict(actor), queued=queued, handling=handling))
    return Cluster(nodes=nodes, actors=actors)
