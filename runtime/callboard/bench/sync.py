"""The blocking function that runs a benchmark from a script or a notebook."""

from typing import Unpack, cast

from callboard_bus.errors import unwrap_group

from ..client.runtime import open_runtime
from ..client.sync import block_on
from .plan import BenchOptions, plan_of
from .result import BenchResult
from .runner import Bench


def run_bench(**options: Unpack[BenchOptions]) -> BenchResult:
    """Run a load test, as `callboard bench` does, and block until it ends.

    The keywords are the options of that command. `mix` may also be rows, a tool may be a function,
    and `compare` may be an earlier result. An exceeded threshold raises nothing, so check `passed`.

    Raises:
        BenchError: An option is invalid, or the first level cannot be measured.
        TypeError: There is no option with a given name.

    Example:
        result = run_bench(mcp="python server.py", tool="search", concurrency=[1, 8])
        print(result.levels[-1].p99_ms)
    """
    given = {name: value for name, value in options.items() if value is not None}
    bench = Bench(plan := plan_of(cast(BenchOptions, given)))

    async def run() -> None:
        async with open_runtime(marketplaces=plan.marketplaces) as runtime:
            await bench.run(runtime)

    try:
        block_on(run)
    except ExceptionGroup as group:
        raise unwrap_group(group) from None
    return bench.conclude()
