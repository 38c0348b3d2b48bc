"""Spending the budget of a whole experiment."""

import trio

from callboard_actors.protocol.chat import Usage

from .spec import Budget


class ExperimentBudget:
    """Trials start in order, and only as far as the average one so far would still fit.

    So the first runs alone, and the budget is overrun by little, whatever the concurrency.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget, self._began = budget, trio.current_time()
        self._spent, self._finished, self._running = Usage(), 0, 0
        self._queue, self._settled = trio.StrictFIFOLock(), trio.lowlevel.ParkingLot()

    def left(self) -> dict[str, float]:
        """For each of its limits, by the name that a task's limit has."""
        used = self._amounts() | {"seconds": trio.current_time() - self._began}
        return {name: most - used[name] for name, most in self._budget if most}

    def charge(self, usage: Usage) -> None:
        self._spent += usage
        self._finished += 1

    async def admit(self) -> dict[str, float] | None:
        """What is `left`, once another trial may start; None if none ever may."""
        async with self._queue:
            while min((left := self.left()).values(), default=1) > 0:
                if not self._running or self._has_room(left):
                    self._running += 1
                    return left
                await self._settled.park()
        return None

    def settle(self, usage: Usage) -> None:
        """A trial that was admitted has ended."""
        self.charge(usage)
        self._running -= 1
        self._settled.unpark_all()

    def _amounts(self) -> dict[str, float]:
        return {"tokens": self._spent.tokens, "cost": self._spent.cost or 0}

    def _has_room(self, left: dict[str, float]) -> bool:
        return all(
            self._finished and spent / self._finished * (self._running + 1) <= left[name]
            for name, spent in self._amounts().items()
            if name in left
        )
