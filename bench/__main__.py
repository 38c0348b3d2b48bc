"""Measure Callboard beside its peers. Exits with 1 if a trial fails, whatever the ratios."""

import argparse
import math
import os
import platform
import shlex
import signal
import sys
import time
from pathlib import Path

from bench.plot import plot
from bench.report import table
from bench.results import Results
from bench.sandbox import TrialFailed, namespace, run_trial
from bench.workloads import WORKLOADS, Contender, Workload

CONTENDERS = sorted({c.name for workload in WORKLOADS.values() for c in workload.contenders})
GROUPS = sorted({name[0] for name in WORKLOADS})


def select(word: str) -> list[Workload]:
    """The workload of this name, or all of this letter."""
    chosen = [
        workload
        for name, workload in WORKLOADS.items()
        if word.lower() == name.lower() or (word.upper() == name[0] and not workload.opt_in)
    ]
    if not chosen:
        raise argparse.ArgumentTypeError(f"{word!r} is none of {', '.join([*GROUPS, *WORKLOADS])}")
    return chosen


def saved(word: str) -> Results:
    try:
        return Results.load(Path(word))
    except (OSError, ValueError, TypeError) as error:
        raise argparse.ArgumentTypeError(f"{word} is not a file from --json: {error}") from error


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", type=select, help=f"a letter, or {', '.join(WORKLOADS)}")
    add("--only", action="append", choices=CONTENDERS, help="run this contender; may be repeated")
    add("--skip", action="append", choices=CONTENDERS, help="leave this one out; may be repeated")
    add("--repeats", type=int, default=3, metavar="N", help="trials for each median (3)")
    add("--minutes", type=float, default=math.inf, metavar="N", help="start no workload after that")
    add("--scale", type=float, default=1, metavar="X", help="time X times as many operations")
    add("--wrap", type=shlex.split, default=[], metavar="COMMAND", help="run contenders under it")
    add("--json", type=Path, metavar="FILE", help="save every sample in FILE, after each trial")
    add("--show", type=saved, metavar="FILE", help="measure nothing, and report what FILE holds")
    add("--plot", type=Path, metavar="FILE", help="also draw the ratios in FILE, as SVG")
    options = parser.parse_args()
    for name in ("repeats", "minutes", "scale"):
        if not getattr(options, name) > 0:
            parser.error(f"--{name} must be more than 0")
    for file in filter(None, (options.json, options.plot)):
        if not file.parent.is_dir():
            parser.error(f"there is no folder {file.parent}")
    return options


def record_trial(
    workload: Workload, contender: Contender, options: argparse.Namespace, results: Results
) -> None:
    start = time.monotonic()
    try:
        figures = run_trial(workload, contender, options.scale, options.wrap)
    except TrialFailed as error:
        note = results.failures.setdefault(workload.name, {})[contender.name] = str(error)
    else:
        results.trials.setdefault(workload.name, {}).setdefault(contender.name, []).append(figures)
        note = ", ".join(f"{value:,.1f} {unit}" for unit, value in figures.items())
    if options.json:
        results.save(options.json)
    seconds = time.monotonic() - start
    print(f"{workload.name} {contender.name} [{seconds:.0f} s]: {note}", file=sys.stderr)


def measure(options: argparse.Namespace, results: Results) -> None:
    """Run every workload once before any is repeated, so that a run that stops early has them all.

    Contenders take turns, so that drift touches all alike. One that fails is not run again.
    """
    chosen = {w.name: w for group in options.workloads or map(select, GROUPS) for w in group}
    names = set(options.only or CONTENDERS) - set(options.skip or ())
    deadline = time.monotonic() + options.minutes * 60
    for workload in [*chosen.values()] * options.repeats:
        if time.monotonic() > deadline:
            return
        for contender in workload.contenders:
            if contender.name in names.difference(results.failures.get(workload.name, ())):
                record_trial(workload, contender, options, results)


def main() -> int:
    options = parse_options()
    results, interrupted = options.show, False
    if not results:
        if not namespace():
            print("unshare and ip made no namespace: Agno and Restate cannot run.", file=sys.stderr)
        system = f"{platform.platform()}, Python {platform.python_version()}"
        results = Results(f"{os.cpu_count()} cores, {system}", bool(namespace()), options.scale)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            measure(options, results)
        except KeyboardInterrupt:
            interrupted = True
    rows = results.rows()
    sizes = "" if results.scale == 1 else f", at {results.scale:g} times the usual sizes"
    print(f"{table(rows)}\n\nMedians on {results.machine}{sizes}.")
    if options.plot:
        options.plot.write_text(plot(rows))
    return 130 if interrupted else int(any(row.failed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
