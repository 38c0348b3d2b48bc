"""Actors, nodes and supervision. This package does not depend on agents."""

from .actor import BaseActor, SystemActor, handler
from .bootstrap import connect, open_system
from .messages import CRASHES, DEAD_LETTERS, CrashReport, Node, SystemStatus
from .ref import ActorLost, Deadlock, Ref
from .supervision.policy import Restart, Supervision
from .system import System
from .topics import Gap, Subscription

__all__ = [
    "CRASHES",
    "DEAD_LETTERS",
    "ActorLost",
    "BaseActor",
    "CrashReport",
    "Deadlock",
    "Gap",
    "Node",
    "Ref",
    "Restart",
    "Subscription",
    "Supervision",
    "System",
    "SystemActor",
    "SystemStatus",
    "connect",
    "handler",
    "open_system",
]
