"""Checks the options of a benchmark and turns them into a plan, before any load is sent."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from callboard_actors.execution.decorators import name_of
from callboard_actors.protocol.specs import ServerSpec
from callboard_actors.tools.tool import declared_tool

from ..client.options import RunOptions
from . import units
from .comparison import EarlierRun, read_earlier
from .errors import BenchError
from .metrics import level_name
from .mix import MixEntry, mix_of, read_mix
from .result import BenchResult
from .schedule import Stage
from .targets import command_server, url_server
from .thresholds import Thresholds, thresholds_of

PathLike = str | os.PathLike[str]
Function = Callable[..., Any]

MAX_IN_FLIGHT, MAX_RATE, MAX_REPLICAS = 10_000, 100_000, 256


class BenchOptions(TypedDict, total=False):
    """The options of `callboard bench`, which its help describes. `marketplaces` is `--from`."""

    mcp: str | Sequence[str]
    url: str
    agent: str
    tool: str | Function
    args: Mapping[str, Any]
    mix: PathLike | Iterable[Mapping[str, Any]]
    concurrency: units.Quantities
    rate: units.Quantities
    duration: units.Quantity
    warmup: units.Quantity
    timeout: units.Quantity
    max_in_flight: int
    replicas: int
    bearer_env: str
    pass_env: Sequence[str]
    marketplaces: Sequence[PathLike]
    add: Sequence[str]
    remove: Sequence[str]
    cwd: PathLike
    compare: PathLike | BenchResult
    report: PathLike
    max_p99: units.Quantity
    max_errors: units.Quantity


@dataclass(frozen=True)
class BenchPlan:
    """The checked options of a benchmark."""

    server: ServerSpec | None
    """The MCP server to test. If it is None, the agent that `run` describes is tested."""
    replicas: int
    run: RunOptions
    marketplaces: list[Path]
    workspace: str
    stages: list[Stage]
    thresholds: Thresholds
    earlier: EarlierRun | None
    report: Path | None


_ONLY_WITH = {
    "replicas": "mcp",
    "pass_env": "mcp",
    "bearer_env": "url",
    "args": "tool",
    "max_in_flight": "rate",
}


def plan_of(options: BenchOptions) -> BenchPlan:
    """Return the plan. Raises `BenchError`, or TypeError for an option that does not exist."""
    for name in options.keys() - BenchOptions.__optional_keys__:
        close = get_close_matches(name, BenchOptions.__optional_keys__, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise TypeError(f"There is no option {name!r}.{hint}")
    for name, needed in _ONLY_WITH.items():
        if name in options and needed not in options:
            raise BenchError(f"--{name.replace('_', '-')} can be used only with --{needed}.")
    workspace = Path(options.get("cwd", ".")).expanduser().absolute()
    if not workspace.is_dir():
        raise BenchError(f"There is no folder {workspace} to work in. Create it, or correct --cwd.")
    functions: dict[str, Function] = {}
    mix = _mix(options, functions)
    server = _server(options, bool(functions))
    stages = _stages(options, mix)
    return BenchPlan(
        server=server,
        replicas=units.count("--replicas", options.get("replicas", 1), MAX_REPLICAS),
        run={
            "agent": options.get("agent", ""),
            "add": options.get("add", ()),
            "remove": options.get("remove", ()),
            "tools": list(functions.values()),
            "cwd": workspace,
        },
        marketplaces=[Path(each) for each in _as_iterable(options.get("marketplaces", ()))],
        workspace=str(workspace),
        stages=stages,
        thresholds=thresholds_of(options.get("max_p99"), options.get("max_errors")),
        earlier=_earlier(options["compare"], stages) if "compare" in options else None,
        report=_report(Path(options["report"]).expanduser()) if "report" in options else None,
    )


def _as_iterable(given: Any) -> Iterable[Any]:
    return [given] if isinstance(given, str | os.PathLike) else given


def _server(options: BenchOptions, has_functions: bool) -> ServerSpec | None:
    of_agent = has_functions or bool(options.keys() & {"agent", "marketplaces", "add", "remove"})
    if of_agent + ("mcp" in options) + ("url" in options) != 1:
        raise BenchError(
            'A benchmark needs exactly one target. Give --mcp "COMMAND", --url URL or --agent REF.'
        )
    if "mcp" in options:
        return command_server(options["mcp"], _as_iterable(options.get("pass_env", ())))
    return url_server(options["url"], options.get("bearer_env", "")) if "url" in options else None


def _mix(options: BenchOptions, functions: dict[str, Function]) -> tuple[MixEntry, ...]:
    """Return the calls, with each function replaced by its name and added to `functions`."""

    def named(row: Any) -> Any:
        if not (isinstance(row, Mapping) and callable(function := row.get("tool"))):
            return row
        name = declared.name if (declared := declared_tool(function)) else name_of(function)
        if functions.setdefault(name, function) != function:
            raise BenchError(f"Two functions of the mix are called {name}. Rename one.")
        return {**row, "tool": name}

    if ("tool" in options) == ("mix" in options):
        raise BenchError(
            "A benchmark needs calls to make. Give either --tool NAME with --args JSON, or "
            "--mix FILE."
        )
    if "tool" in options:
        return mix_of([named({"tool": options["tool"], "args": options.get("args", {})})], "--tool")
    if isinstance(mix := options["mix"], str | os.PathLike):
        return read_mix(Path(mix).expanduser())
    return mix_of(map(named, mix))


def _stages(options: BenchOptions, mix: tuple[MixEntry, ...]) -> list[Stage]:
    if "rate" in options and "concurrency" in options:
        raise BenchError("Give either --concurrency or --rate, not both.")
    in_flight = options.get("max_in_flight", Stage.model_fields["max_in_flight"].default)
    timeout = options.get("timeout", Stage.model_fields["timeout"].default)
    stage = partial(
        Stage,
        mix=mix,
        duration=units.seconds("--duration", options.get("duration", 10)),
        warmup=units.seconds("--warmup", options.get("warmup", 0), zero=True),
        timeout=units.seconds("--timeout", timeout),
        max_in_flight=units.count("--max-in-flight", in_flight, MAX_IN_FLIGHT),
    )
    if "rate" in options:
        rates = units.amounts("--rate", options["rate"], MAX_RATE, whole=False)
        return [stage(rate=rate) for rate in rates]
    given = options.get("concurrency", 1)
    callers = units.amounts("--concurrency", given, MAX_IN_FLIGHT, whole=True)
    return [stage(concurrency=int(number)) for number in callers]


def _earlier(given: PathLike | BenchResult, stages: Sequence[Stage]) -> EarlierRun:
    if isinstance(given, BenchResult):
        where, earlier = "The earlier run", EarlierRun.model_validate(given)
    else:
        where, earlier = str(given), read_earlier(Path(given).expanduser())
    names = [level.name for level in earlier.levels]
    if not any(level_name(stage.concurrency, stage.rate) in names for stage in stages):
        has = ", ".join(names) or "none"
        message = f"{where} has no level of this run to compare. Run one of its levels: {has}."
        raise BenchError(message, "compare_invalid")
    return earlier


def _report(file: Path) -> Path:
    if file.is_dir() or not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise BenchError(f"{file} cannot be written. Name a file in a folder that exists.")
    return file.absolute()
