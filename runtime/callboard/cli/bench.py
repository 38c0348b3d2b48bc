"""`callboard bench`: puts load on a tool, and reports the measurements."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from ..formatting.exit_status import DONE, FAILED, INTERRUPTED
from .options import HERE, Add, Cwd, From, Json, Remove, Repeated, read_arguments
from .output import print_json
from .runtime import in_runtime

if TYPE_CHECKING:
    from ..bench.plan import BenchOptions

OptionalText = str | None
OptionalFile = Path | None


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def bench(
    mcp: Annotated[OptionalText, _option("COMMAND", "Start this MCP server, and load it.")] = None,
    url: Annotated[
        OptionalText, _option("ADDRESS", "Load the MCP server that listens here.")
    ] = None,
    agent: Annotated[OptionalText, _option("REF", "Load an agent's tools, with its hooks.")] = None,
    tool: Annotated[OptionalText, _option("NAME", "The tool to call.")] = None,
    args: Annotated[OptionalText, _option("JSON", "Its arguments. - reads standard input.")] = None,
    mix: Annotated[OptionalFile, _option("FILE", "JSON Lines of tool, args and weight.")] = None,
    concurrency: Annotated[
        OptionalText, _option("N,N", "Callers that each wait for their reply. Default 1.")
    ] = None,
    rate: Annotated[OptionalText, _option("N,N", "Calls a second, answered or not.")] = None,
    duration: Annotated[OptionalText, _option("SECONDS", "For each level. Default 10.")] = None,
    warmup: Annotated[OptionalText, _option("SECONDS", "Uncounted load before each level.")] = None,
    timeout: Annotated[OptionalText, _option("SECONDS", "For each call. Default 30.")] = None,
    max_in_flight: Annotated[
        int | None, _option("N", "With --rate, more calls queue. Default 1000.")
    ] = None,
    replicas: Annotated[int | None, _option("N", "Copies of the --mcp server.")] = None,
    bearer_env: Annotated[OptionalText, _option("VAR", "Holds the token for --url.")] = None,
    pass_env: Annotated[Repeated, _option("VAR", "A secret that --mcp may have.")] = None,
    marketplaces: From = None,
    add: Add = None,
    remove: Remove = None,
    cwd: Cwd = HERE,
    compare: Annotated[OptionalFile, _option("FILE", "The --json of an earlier run.")] = None,
    report: Annotated[OptionalFile, _option("FILE", "Write an HTML report.")] = None,
    max_p99: Annotated[OptionalText, _option("MS", "Fail if a level's p99 is higher.")] = None,
    max_errors: Annotated[OptionalText, _option("N|P%", "Fail if a level has more.")] = None,
    as_json: Json = False,
) -> int:
    """Load a tool at each level in turn, and report throughput, latency and errors.

    For example: callboard bench --mcp "python server.py" --tool add --args '{"a": 1, "b": 2}'
    --concurrency 1,8,64 --duration 5
    """
    options: dict[str, Any] = {name: value for name, value in locals().items() if value is not None}
    del options["as_json"]
    if args is not None:
        options["args"] = read_arguments(args)
    return _run(cast("BenchOptions", options), as_json)


def _run(options: "BenchOptions", as_json: bool) -> int:
    from ..bench.plan import plan_of
    from ..bench.runner import Bench
    from .display.bench import live_table, print_result

    bench, interrupted = Bench(plan := plan_of(options)), False
    try:
        with live_table(bench.levels) if sys.stderr.isatty() else nullcontext() as watcher:
            in_runtime(
                lambda runtime: bench.run(runtime, watcher), nodes=1, folders=plan.marketplaces
            )
    except KeyboardInterrupt:
        if not bench.levels:
            raise
        interrupted = True
    result = bench.conclude()
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        print_result(result, plan.report)
    if interrupted:
        return INTERRUPTED
    return DONE if result.passed else FAILED
