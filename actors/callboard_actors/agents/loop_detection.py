"""Detects a model that repeats the same tool calls. It does no I/O.

A turn repeats another if it makes the same calls and gets the same results. Polling whose results
change is therefore not a loop, and neither are equal calls within one turn.
"""

from collections import deque
from collections.abc import Iterable
from typing import Literal

from ..flows.transcript import MAX_SHOWN
from ..protocol.chat import ToolCall, ToolMessage

WARN_AT = 3
STOP_AT = 5
LONGEST_CYCLE = 8
"""The length, in turns, of the longest cycle that is detected."""

WARNING = (
    f"You are in a loop: you have repeated the same calls {WARN_AT} times, with the same results. "
    "Try something different, or answer with what you have. If you go on, you will be stopped."
)


class LoopDetector:
    """Detects cycles in the turns that answer one message to an agent."""

    def __init__(self) -> None:
        self._turns: deque[object] = deque(maxlen=LONGEST_CYCLE)
        """The latest turns, newest first."""
        self._streaks = [0] * LONGEST_CYCLE
        """For each cycle length n, how many consecutive turns equalled the turn n before them."""
        self._warned = False

    def add(
        self, calls: Iterable[ToolCall], results: Iterable[ToolMessage]
    ) -> Literal["", "warn", "stop"]:
        """Add a turn, and return the action to take. A warning always comes before a stop."""
        # Ignore the note at the end of a long result: it has a task id, so it always differs.
        turn = [
            (call.name, call.arguments, result.text[:MAX_SHOWN], result.images)
            for call, result in zip(calls, results, strict=True)
        ]
        rounds = 1
        for back, earlier in enumerate(self._turns):
            self._streaks[back] = streak = self._streaks[back] + 1 if turn == earlier else 0
            rounds = max(rounds, 1 + streak // (back + 1))
        self._turns.appendleft(turn)
        warned, self._warned = self._warned, rounds >= WARN_AT
        if rounds >= STOP_AT:
            return "stop"
        return "warn" if self._warned and not warned else ""
