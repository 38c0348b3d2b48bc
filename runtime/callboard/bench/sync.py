"""Benchmarks for scripts and notebooks."""

from typing import Unpack, cast

from callboard_bus.errors import unwrap_group

from ..client.runtime import open_runtime
from ..client.sync import block_on
from .plan import BenchOptions, plan_of
from .result import BenchResult
from .runner import Bench


def run_bench(**options: Unpack[BenchOptions]) -> BenchResult:
    """`callboard bench`, with its options as keywords. Raises `BenchError` if one is wrong.

    `mix` may also be rows, a tool may be a function, and `compare` may be an earlier result. A
    broken threshold raises nothing: see `passed`.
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
