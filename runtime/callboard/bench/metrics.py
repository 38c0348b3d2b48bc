"""The measurements of one level of load, collected in a fixed amount of memory.

Times cover only successful calls, and are None if there were none.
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
_TIMELINE_POINTS, _MIN_INTERVAL = 60, 0.25
_MAX_ERROR_LENGTH = 500


class TimeStats(Data):
    """The mean, percentiles and maximum of a set of times, in milliseconds."""

    mean_ms: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    p999_ms: float | None = None
    max_ms: float | None = None


class CallStats(TimeStats):
    """Counts of calls, and their latency from when each was due until its reply."""

    ok: int
    errors: dict[Fault, int]
    per_s: float
    """Successful calls per second."""

    @property
    def failed(self) -> int:
        return sum(self.errors.values())

    @property
    def calls(self) -> int:
        return self.ok + self.failed

    @property
    def error_share(self) -> float:
        return self.failed / (self.calls or 1)


class TimelinePoint(NamedTuple):
    """The latency of the slowest call that was due in one interval of a level."""

    second: float
    slowest_ms: float


class Level(CallStats):
    """The measurements at one concurrency or rate."""

    concurrency: int | None = None
    rate: int | float | None = None
    seconds: float = 0
    in_flight: float = 0
    """The average number of calls that had been sent and not yet answered."""
    wait: TimeStats = TimeStats()
    """The time from when a call was due until it was sent."""
    service: TimeStats = TimeStats()
    """The time from when a call was sent until its reply."""
    lag: TimeStats = TimeStats()
    """The delay that the load generator itself caused."""
    generator_cpu: float = 0
    """The share of one core that the generator's process used."""
    tools: dict[str, CallStats] = {}
    first_errors: dict[Fault, str] = {}
    timeline: list[TimelinePoint] = []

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
    """The performance of the load generator against a server that does nothing."""

    per_s: float
    p50_ms: float | None


class Progress(Message[None]):
    """An update about the level that is running."""

    level: Level
    """The figures so far."""
    done: float
    """The share of the duration that has passed."""
    warming: bool


def level_name(concurrency: int | None, rate: float | None) -> str:
    return f"concurrency {concurrency}" if concurrency else f"rate {rate:g}/s"


class CallFailure(NamedTuple):
    """The kind and the message of a call's error."""

    fault: Fault
    error: str


class Histogram:
    """An HDR histogram of microseconds, to three significant digits."""

    def __init__(self) -> None:
        self._histogram = HdrHistogram(1, 2 * LONGEST * 10**6, 3)
        self._sum = 0.0

    def __len__(self) -> int:
        return int(self._histogram.total_count)

    def add(self, seconds: float) -> None:
        self._histogram.record_value(round(max(seconds, 0) * 1e6))
        self._sum += seconds

    def minimum(self) -> float:
        return self._histogram.min_value / 1e6 if self else 0

    def stats(self) -> TimeStats:
        if not self:
            return TimeStats()
        found = self._histogram.get_percentile_to_value_dict(_PERCENTILES.values())
        maximum = self._histogram.max_value
        return TimeStats(
            mean_ms=round(self._sum / len(self) * 1000, 3),
            max_ms=maximum / 1000,
            **{name: min(found[rank], maximum) / 1000 for name, rank in _PERCENTILES.items()},
        )


class _CallCounts:
    """The latencies and the error counts of a group of calls."""

    def __init__(self) -> None:
        self.latency = Histogram()
        self.errors: dict[Fault, int] = dict.fromkeys(get_args(Fault), 0)

    def figures(self, seconds: float) -> dict[str, Any]:
        counts = {"ok": len(self.latency), "errors": self.errors}
        return {
            **counts,
            "per_s": round(len(self.latency) / seconds, 3),
            **dict(self.latency.stats()),
        }


class LevelRecorder:
    """Collects the calls of one level. All times are in seconds since the level began."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._all, self._tools = _CallCounts(), defaultdict[str, _CallCounts](_CallCounts)
        self._wait, self._service, self.lag = Histogram(), Histogram(), Histogram()
        self._first_errors: dict[Fault, str] = {}
        self._interval = max(stage.duration / _TIMELINE_POINTS, _MIN_INTERVAL)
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
            self._first_errors.setdefault(failure.fault, failure.error[:_MAX_ERROR_LENGTH])
            return
        self._last_success = max(self._last_success, end)
        self._all.latency.add(end - due)
        self._tools[tool].latency.add(end - due)
        self._wait.add(sent - due)
        self._service.add(end - sent)
        index = int(due / self._interval)
        self._slowest[index] = max(self._slowest[index], end - due)

    def level(self, duration: float, cpu: float = 0) -> Level:
        """Return the measurements after `duration` seconds of load."""
        stage = self._stage
        # A backlog lengthens the period over which throughput is computed. At a fixed rate, the
        # minimum latency is subtracted, because it delays every reply equally.
        delay = self._all.latency.minimum() if stage.rate else 0
        seconds = max(duration, self._last_success - delay)
        return Level(
            concurrency=stage.concurrency,
            rate=stage.rate,
            **self._all.figures(seconds),
            seconds=round(seconds, 3),
            in_flight=round(self._busy / max(duration, self._last_end), 2),
            wait=self._wait.stats(),
            service=self._service.stats(),
            lag=self.lag.stats(),
            generator_cpu=round(cpu, 2),
            tools={
                name: CallStats(**calls.figures(seconds))
                for name, calls in sorted(self._tools.items())
            },
            first_errors=self._first_errors,
            timeline=[
                TimelinePoint(round(index * self._interval, 3), round(slowest * 1000, 3))
                for index, slowest in sorted(self._slowest.items())
            ],
        )
