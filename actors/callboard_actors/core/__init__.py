"""Actors, their nodes and their supervision. Knows nothing of agents."""

from .actor import BaseActor, SystemActor, handler
from .launch import connect, open_system
from .policy import Restart, Supervision
from .protocol import CRASHES, DEAD_LETTERS, CrashReport, Node, Roster
from .ref import ActorLost, Deadlock, Ref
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
    "Roster",
    "Subscription",
    "Supervision",
    "System",
    "SystemActor",
    "connect",
    "handler",
    "open_system",
]
