"""Finds the scorer that a name refers to, and scores every trial of a plan with it."""

import asyncio
import inspect
import math
import sys
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import trio

from callboard_actors.execution.run import explain
from callboard_actors.models.names import choose_model

from ..client.runtime import Runtime
from .arms import resolve_model_path
from .dataset import LocatedCase, invalid
from .errors import ExperimentError
from .judge import Judge
from .scorers import BUILT_IN, check_for
from .spec import located, suggestion
from .store import ExperimentStore, Trial
from .workspaces import saved_workspace

_PARAMETERS = ("answer", "target", "input", "id", "case", "workspace")


@dataclass(frozen=True)
class Scorer:
    """A built-in scorer, a user's function, or a model that judges."""

    name: str
    """A name that `scorer_of` accepts from any folder, except for a function passed in Python."""
    function: Callable[..., Any] | None = None
    judge: str = ""

    def check(self, located: LocatedCase) -> None:
        """Raise `ExperimentError` if the case cannot be scored."""
        if self.function is None and not self.judge:
            try:
                check_for(self.name, target := located.case["target"])
            except ValueError as error:
                problem = f"the scorer {self.name} cannot use the target {target!r:.80}: {error}."
                raise invalid(located.where, problem) from None


def scorer_of(scorer: str | Callable[..., Any], folder: Path) -> Scorer:
    """Return the scorer, with files relative to `folder`.

    Raises `ExperimentError` or `ModelError`.
    """
    if callable(scorer):
        return Scorer(f"{getattr(scorer, '__name__', 'a function')} (in Python)", _adapted(scorer))
    if (name := scorer.strip().lower()) in BUILT_IN:
        return Scorer(name)
    if name.startswith("judge:"):
        model = choose_model(resolve_model_path(folder, scorer.strip().partition(":")[2]))
        return Scorer(f"judge:{model}", judge=model)
    file, _, function = scorer.strip().rpartition(":")
    if not file.endswith(".py"):
        hint = suggestion(scorer, [*BUILT_IN, "judge:MODEL", "FILE.py:FUNCTION"])
        raise _scorer_error(f"There is no scorer {scorer!r}. {hint}")
    path = located(folder, file)
    return Scorer(f"{path}:{function}", _adapted(_load(path, function)))


async def score_all(
    runtime: Runtime, store: ExperimentStore, scorer: Scorer, concurrency: int
) -> None:
    """Score every trial. One that ended without an answer gets 0; an unfinished one gets None."""
    score: Callable[[Trial], Awaitable[float]]
    if scorer.judge:
        score = Judge(runtime, store, scorer.judge)
    else:  # One at a time, because users' functions are rarely thread-safe.
        score, concurrency = partial(_compute, scorer, store.folder, store.about()["shared"]), 1

    async def worker(trials: Iterator[Trial]) -> None:
        for trial in trials:
            await trio.lowlevel.checkpoint_if_cancelled()
            if trial.ending.status != "done":
                store.set_score(trial, 0 if trial.is_finished else None, "")
                continue
            try:
                store.set_score(trial, await score(trial), "")
            except ValueError as error:
                store.set_score(trial, None, str(error))

    async with trio.open_nursery() as nursery:
        trials = store.trials()
        for _ in range(concurrency):
            nursery.start_soon(worker, trials)


async def _compute(scorer: Scorer, out: Path, shared: str, trial: Trial) -> float:
    answer, case = trial.ending.answer, trial.case
    if scorer.function is None:
        return float(check_for(scorer.name, case["target"])(answer))
    assert trial.start
    workspace = saved_workspace(out, shared or trial.start.task)
    values = {name: case.get(name) for name in _PARAMETERS}
    values |= {"answer": answer, "case": case, "workspace": workspace}
    score: float = await trio.to_thread.run_sync(scorer.function, values, abandon_on_cancel=True)
    return score


def _adapted(function: Callable[..., Any]) -> Callable[[dict[str, Any]], float]:
    """Wrap a user's scorer so that it gets the values that its parameters name.

    Parameters with other names get the answer and the target, in that order. The wrapper turns
    every failure into a ValueError.
    """
    wanted: list[tuple[inspect.Parameter, str]] = []
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name in _PARAMETERS:
            wanted.append((parameter, parameter.name))
        elif parameter.default is not parameter.empty or str(parameter).startswith("*"):
            continue
        elif index < 2:
            wanted.append((parameter, _PARAMETERS[index]))
        else:
            hint = f"It may take: {', '.join(_PARAMETERS)}."
            raise _scorer_error(f"The scorer has a parameter {parameter.name!r}. {hint}")

    def score(values: dict[str, Any]) -> float:
        # A trial that left no files has no folder.
        if any(source == "workspace" for _, source in wanted):
            values["workspace"].mkdir(parents=True, exist_ok=True)
        positional = [
            values[source] for each, source in wanted if each.kind is each.POSITIONAL_ONLY
        ]
        named = {each.name: values[source] for each, source in wanted[len(positional) :]}
        try:
            value = function(*positional, **named)
            value = asyncio.run(value) if inspect.iscoroutine(value) else value
            if hasattr(value, "__float__") and math.isfinite(value):
                return float(value)
        except (Exception, SystemExit) as error:
            raise ValueError(f"the scorer raised {explain(error)}") from None
        raise ValueError(f"the scorer returned {value!r:.80}, and not a number, True or False")

    return score


def _load(file: Path, name: str) -> Callable[..., Any]:
    """Load a function from source. Cached bytecode could miss an edit made in the same second."""
    spec = spec_from_file_location("_callboard_scorer", file)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _scorer_error(
            f"The scorer's file {file} cannot be loaded: {explain(error)}"
        ) from None
    finally:
        sys.path.remove(str(file.parent))
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise _scorer_error(f"{file} has no function {name!r}. Define {name}(answer, target).")
    return function


def _scorer_error(message: str) -> ExperimentError:
    return ExperimentError(message, "scorer_invalid")
