"""What was measured at one level of load. Times are of successful calls, and None without any.

Adding up the calls of one level, in memory that does not grow with their number.
"""

from collections import defaultdict
from typing import Any, Literal, NamedTuple, get_args

from hdrh.histogram import HdrHistogram
from pydantic import SerializerFunctionWrapHandler, model_serializer

from callboard_bus import Data, Message

from .schedule import Stage
from .units import LONGEST

Fault = Literal["tool", "protocol", "transport", "timeout"]

PROGRESS = "callboard.bench"
"""The topic of `Progress`."""

_PERCENTILES = {"p50_ms": 50, "p90_ms": 90, "p95_ms": 95, "p99_ms": 99, "p999_ms": 99.9}
_MOMENTS, _SHORTEST_MOMENT = 60, 0.25
_ERROR_KEPT = 500


class Spread(Data):
    mean_ms: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    p999_ms: float | None = None
    max_ms: float | None = None


class Figures(Spread):
    """Its own spread is the latency, from when a call was due to its reply."""

    ok: int
    errors: dict[Fault, int]
    per_s: float
    """Successes a second."""

    @property
    def failed(self) -> int:
        return sum(self.errors.values())

    @property
    def calls(self) -> int:
        return self.ok + self.failed

    @property
    def error_share(self) -> float:
        return self.failed / (self.calls or 1)


class Moment(NamedTuple):
    second: float
    slowest_ms: float


class Level(Figures):
    concurrency: int | None = None
    rate: int | float | None = None
    seconds: float = 0
    in_flight: float = 0
    """How many calls had been sent and not answered, on average."""
    wait: Spread = Spread()
    """From when a call was due until it was sent."""
    service: Spread = Spread()
    """From when it was sent until its reply."""
    lag: Spread = Spread()
    """How late the generator was through its own fault."""
    generator_cpu: float = 0
    """The share of one core that the generator's process used."""
    tools: dict[str, Figures] = {}
    first_errors: dict[Fault, str] = {}
    timeline: list[Moment] = []

    @property
    def load(self) -> float:
        return self.concurrency or self.rate or 0

    @property
    def name(self) -> str:
        return level_name(self.concurrency, self.rate)

    @model_serializer(mode="wrap")
    def _with_one_load(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields: dict[str, Any] = serialize(self)
        fields.pop("rate" if self.concurrency else "concurrency", None)
        return fields


class Baseline(Data):
    """The generator against a server that does nothing."""

    per_s: float
    p50_ms: float | None


class Progress(Message[None]):
    level: Level
    """The figures so far."""
    done: float
    """The share of the duration that has passed."""
    warming: bool


def level_name(concurrency: int | None, rate: float | None) -> str:
    return f"concurrency {concurrency}" if concurrency else f"rate {rate:g}/s"


class CallFailure(NamedTuple):
    fault: Fault
    error: str


class Times:
    """An HDR histogram of microseconds, to three significant digits."""

    def __init__(self) -> None:
        self._histogram = HdrHistogram(1, 2 * LONGEST * 10**6, 3)
        self._sum = 0.0

    def __len__(self) -> int:
        return int(self._histogram.total_count)

    def add(self, seconds: float) -> None:
        self._histogram.record_value(round(max(seconds, 0) * 1e6))
        self._sum += seconds

    def least(self) -> float:
        return self._histogram.min_value / 1e6 if self else 0

    def spread(self) -> Spread:
        if not self:
            return Spread()
        found = self._histogram.get_percentile_to_value_dict(_PERCENTILES.values())
        most = self._histogram.max_value
        return Spread(
            mean_ms=round(self._sum / len(self) * 1000, 3),
            max_ms=most / 1000,
            **{name: min(found[rank], most) / 1000 for name, rank in _PERCENTILES.items()},
        )


class _Calls:
    def __init__(self) -> None:
        self.latency = Times()
        self.errors: dict[Fault, int] = dict.fromkeys(get_args(Fault), 0)

    def figures(self, seconds: float) -> dict[str, Any]:
        counts = {"ok": len(self.latency), "errors": self.errors}
        return {
            **counts,
            "per_s": round(len(self.latency) / seconds, 3),
            **dict(self.latency.spread()),
        }


class Tally:
    """All times are in seconds since the level began."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._all, self._tools = _Calls(), defaultdict[str, _Calls](_Calls)
        self._wait, self._service, self.lag = Times(), Times(), Times()
        self._first_errors: dict[Fault, str] = {}
        self._moment = max(stage.duration / _MOMENTS, _SHORTEST_MOMENT)
        self._slowest = defaultdict[int, float](float)
        self._busy = self._last_success = self._last_end = 0.0

    def add(
        self, tool: str, due: float, sent: float, end: float, failure: CallFailure | None
    ) -> None:
        self._busy += end - sent
        self._last_end = max(self._last_end, end)
        if failure:
            self._all.errors[failure.fault] += 1
            self._tools[tool].errors[failure.fault] += 1
            self._first_errors.setdefault(failure.fault, failure.error[:_ERROR_KEPT])
            return
        self._last_success = max(self._last_success, end)
        self._all.latency.add(end - due)
        self._tools[tool].latency.add(end - due)
        self._wait.add(sent - due)
        self._service.add(end - sent)
        moment = int(due / self._moment)
        self._slowest[moment] = max(self._slowest[moment], end - due)

    def level(self, offered_for: float, cpu: float = 0) -> Level:
        """The figures, after load was offered for so many seconds."""
        stage = self._stage
        # A backlog stretches the time that the successes took. At a fixed rate, the one latency by
        # which every reply follows its call does not.
        delay = self._all.latency.least() if stage.rate else 0
        seconds = max(offered_for, self._last_success - delay)
        return Level(
            concurrency=stage.concurrency,
            rate=stage.rate,
            **self._all.figures(seconds),
            seconds=round(seconds, 3),
            in_flight=round(self._busy / max(offered_for, self._last_end), 2),
            wait=self._wait.spread(),
            service=self._service.spread(),
            lag=self.lag.spread(),
            generator_cpu=round(cpu, 2),
            tools={
                name: Figures(**calls.figures(seconds))
                for name, calls in sorted(self._tools.items())
            },
            first_errors=self._first_errors,
            timeline=[
                Moment(round(moment * self._moment, 3), round(slowest * 1000, 3))
                for moment, slowest in sorted(self._slowest.items())
            ],
        )
