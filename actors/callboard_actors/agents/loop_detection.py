"""Noticing a model that goes round in circles. No I/O.

A turn repeats another when it makes the same calls and gets the same results. So polling whose
results change is not a loop, and neither are equal calls made side by side in one turn.
"""

from collections import deque
from collections.abc import Iterable
from typing import Literal

from ..flows.transcript import MAX_SHOWN
from ..protocol.chat import ToolCall, ToolMessage

WARN_AT = 3
STOP_AT = 5
LONGEST_CYCLE = 8
"""In turns."""

WARNING = (
    f"You are in a loop: you have repeated the same calls {WARN_AT} times, with the same results. "
    "Try something different, or answer with what you have. If you go on, you will be stopped."
)


class LoopDetector:
    """Watches the turns of one message to an agent."""

    def __init__(self) -> None:
        self._turns: deque[object] = deque(maxlen=LONGEST_CYCLE)
        """The newest first."""
        self._streaks = [0] * LONGEST_CYCLE
        """For each length of cycle, how many turns in a row were as that many turns before."""
        self._warned = False

    def add(
        self, calls: Iterable[ToolCall], results: Iterable[ToolMessage]
    ) -> Literal["", "warn", "stop"]:
        """What to do after this turn. A model is stopped only once it has been warned."""
        # The note at the end of a long result names its task, and so is never the same.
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
