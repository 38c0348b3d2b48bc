"""Enforces the budget of a whole experiment."""

import trio

from callboard_actors.protocol.chat import Usage

from .spec import Budget


class ExperimentBudget:
    """Admits trials in order, while a trial of the average cost so far would still fit.

    So the first trial runs alone, and the overrun is small at any concurrency.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget, self._started = budget, trio.current_time()
        self._spent, self._finished, self._running = Usage(), 0, 0
        self._queue, self._settled = trio.StrictFIFOLock(), trio.lowlevel.ParkingLot()

    def left(self) -> dict[str, float]:
        """Return what remains of each limit, under the name of the matching limit of a task."""
        used = self._amounts() | {"seconds": trio.current_time() - self._started}
        return {name: limit - used[name] for name, limit in self._budget if limit}

    def charge(self, usage: Usage) -> None:
        """Count the usage of a trial that has ended."""
        self._spent += usage
        self._finished += 1

    async def admit(self) -> dict[str, float] | None:
        """Wait until a trial may start, and return `left()`. Return None if the budget is spent."""
        async with self._queue:
            while min((left := self.left()).values(), default=1) > 0:
                if not self._running or self._has_room(left):
                    self._running += 1
                    return left
                await self._settled.park()
        return None

    def settle(self, usage: Usage) -> None:
        """Record the end of a trial that was admitted."""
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
