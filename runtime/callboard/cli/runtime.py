"""Runs a command's work in a runtime, and closes that runtime cleanly on a signal."""

import signal
import sys
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar, Unpack

if TYPE_CHECKING:
    from ..client.runtime import Runtime

Value = TypeVar("Value")


class RuntimeOptions(TypedDict, total=False):
    """The arguments that commands pass on to `open_runtime`. The default is no worker nodes."""

    nodes: int
    listen: str
    on: Iterable[str] | None
    folders: Iterable[Path] | None


def in_runtime(
    work: Callable[["Runtime"], Awaitable[Value]], **options: Unpack[RuntimeOptions]
) -> Value:
    """Run `work` in a new runtime, and return its value.

    On a signal, it closes the runtime, which leaves all tasks resumable, and then raises
    `KeyboardInterrupt`.
    """
    import trio

    from ..client.runtime import open_runtime

    async def until_signal() -> list[Value]:
        values = []
        with trio.open_signal_receiver(*_signals()) as signals:

            async def cancel_on_signal() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            opening = open_runtime(
                options.get("nodes", 0),
                marketplaces=options.get("folders") or (),
                listen=options.get("listen", ""),
                on=options.get("on") or (),
                stdout=sys.stderr.fileno(),
            )
            async with trio.open_nursery() as nursery:
                nursery.start_soon(cancel_on_signal)  # Opening can wait a long time for machines.
                async with opening as runtime:
                    values.append(await work(runtime))
                nursery.cancel_scope.cancel()
        return values

    if not (values := trio.run(until_signal)):
        raise KeyboardInterrupt
    return values[0]


def _signals() -> list[signal.Signals]:
    hangup_is_ignored = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN  # As under nohup.
    signals = [signal.SIGINT, signal.SIGTERM]
    return signals if hangup_is_ignored else [*signals, signal.SIGHUP]
