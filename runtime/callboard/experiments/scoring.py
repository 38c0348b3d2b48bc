"""Choosing the scorer that a name stands for, and scoring every trial of a plan with it."""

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
from .arms import model_near
from .dataset import Located, invalid
from .errors import ExperimentError
from .judge import Judge
from .scorers import BUILT_IN, check_for
from .spec import located, suggestion
from .store import Store, Trial
from .workspaces import kept_in

_FACTS = ("answer", "target", "input", "id", "case", "workspace")


@dataclass(frozen=True)
class Scorer:
    name: str
    """It means the same from any folder, unless it is that of a function given in Python."""
    function: Callable[..., Any] | None = None
    judge: str = ""

    def check(self, located: Located) -> None:
        """Raise `ExperimentError` if the case cannot be scored."""
        if self.function is None and not self.judge:
            try:
                check_for(self.name, target := located.case["target"])
            except ValueError as error:
                problem = f"the scorer {self.name} cannot use the target {target!r:.80}: {error}."
                raise invalid(located.where, problem) from None


def scorer_of(scorer: str | Callable[..., Any], folder: Path) -> Scorer:
    """Files are relative to `folder`. Raises `ExperimentError` or `ModelError`."""
    if callable(scorer):
        return Scorer(f"{getattr(scorer, '__name__', 'a function')} (in Python)", _adapted(scorer))
    if (name := scorer.strip().lower()) in BUILT_IN:
        return Scorer(name)
    if name.startswith("judge:"):
        model = choose_model(model_near(folder, scorer.strip().partition(":")[2]))
        return Scorer(f"judge:{model}", judge=model)
    file, _, function = scorer.strip().rpartition(":")
    if not file.endswith(".py"):
        cure = suggestion(scorer, [*BUILT_IN, "judge:MODEL", "FILE.py:FUNCTION"])
        raise _wrong(f"There is no scorer {scorer!r}. {cure}")
    path = located(folder, file)
    return Scorer(f"{path}:{function}", _adapted(_load(path, function)))


async def score_all(runtime: Runtime, store: Store, scorer: Scorer, lanes: int) -> None:
    """A trial that ended without an answer scores 0. One that is unfinished has no score."""
    score: Callable[[Trial], Awaitable[float]]
    if scorer.judge:
        score = Judge(runtime, store, scorer.judge)
    else:  # One at a time, since people's functions are seldom safe in threads.
        score, lanes = partial(_compute, scorer, store.folder, store.about()["shared"]), 1

    async def lane(trials: Iterator[Trial]) -> None:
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
        for _ in range(lanes):
            nursery.start_soon(lane, trials)


async def _compute(scorer: Scorer, out: Path, shared: str, trial: Trial) -> float:
    answer, case = trial.ending.answer, trial.case
    if scorer.function is None:
        return float(check_for(scorer.name, case["target"])(answer))
    assert trial.start
    workspace = kept_in(out, shared or trial.start.task)
    facts = {name: case.get(name) for name in _FACTS}
    facts |= {"answer": answer, "case": case, "workspace": workspace}
    score: float = await trio.to_thread.run_sync(scorer.function, facts, abandon_on_cancel=True)
    return score


def _adapted(function: Callable[..., Any]) -> Callable[[dict[str, Any]], float]:
    """`function`, given the facts that its parameters name. Whatever goes wrong is a ValueError.

    Parameters of other names get the answer and the target, in that order.
    """
    wanted: list[tuple[inspect.Parameter, str]] = []
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name in _FACTS:
            wanted.append((parameter, parameter.name))
        elif parameter.default is not parameter.empty or str(parameter).startswith("*"):
            continue
        elif place < 2:
            wanted.append((parameter, _FACTS[place]))
        else:
            cure = f"It may take: {', '.join(_FACTS)}."
            raise _wrong(f"The scorer has a parameter {parameter.name!r}. {cure}")

    def score(facts: dict[str, Any]) -> float:
        if any(fact == "workspace" for _, fact in wanted):  # A trial that left nothing has none.
            facts["workspace"].mkdir(parents=True, exist_ok=True)
        placed = [facts[fact] for one, fact in wanted if one.kind is one.POSITIONAL_ONLY]
        named = {one.name: facts[fact] for one, fact in wanted[len(placed) :]}
        try:
            value = function(*placed, **named)
            value = asyncio.run(value) if inspect.iscoroutine(value) else value
            if hasattr(value, "__float__") and math.isfinite(value):
                return float(value)
        except (Exception, SystemExit) as error:
            raise ValueError(f"the scorer raised {explain(error)}") from None
        raise ValueError(f"the scorer returned {value!r:.80}, and not a number, True or False")

    return score


def _load(file: Path, name: str) -> Callable[..., Any]:
    """Its source is read afresh: bytecode can miss an edit made within the same second."""
    spec = spec_from_file_location("_callboard_scorer", file)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _wrong(f"The scorer's file {file} cannot be loaded: {explain(error)}") from None
    finally:
        sys.path.remove(str(file.parent))
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise _wrong(f"{file} has no function {name!r}. Define {name}(answer, target).")
    return function


def _wrong(message: str) -> ExperimentError:
    return ExperimentError(message, "scorer_invalid")
