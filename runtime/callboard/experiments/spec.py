"""The definition of an experiment, read from a file or from the arguments of `run_experiment`."""

import tomllib
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    SkipValidation,
    ValidationError,
)

from callboard_bus import Data
from callboard_bus.codec import explain

from .errors import ExperimentError, reading

OPTIONS = (
    *("agent", "model", "flow", "options", "instructions", "settings", "add", "remove"),
    *("approval", "allow", "limits", "faults", "tools", "output"),
)
"""The options of a trial. Each can be set for all trials or be a key of the grid."""
TABLES = ("options", "settings", "limits", "faults")
"""The options whose fields can be set separately, as in `settings.temperature`."""

MAX_FILE = 2**20


class Budget(Data, extra="forbid"):
    """The limits on all trials together."""

    tokens: PositiveInt | None = None
    cost: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    """Unlike the other limits, this applies to each run of the command separately."""


class Experiment(Data, extra="forbid"):
    """The keys of an experiment's file, which docs/experiments.md describes."""

    name: str = ""
    dataset: Path | SkipValidation[Iterable[Mapping[str, Any]]] = Field(union_mode="left_to_right")
    scorer: str | Callable[..., Any] = "exact"
    repeats: Annotated[int, Field(ge=1, le=10_000)] = 1
    seed: int = 0
    grid: dict[str, Any] = {}
    marketplace: Path | list[Path] = []
    isolation: Literal["trial", "process", "none"] = "trial"
    workspace: Path | None = None
    """A folder whose files each trial starts with."""
    concurrency: Annotated[int, Field(ge=1, le=10_000)] = 16
    budget: Budget = Budget()
    common: dict[str, Any] = {}
    """The `OPTIONS` that all arms share."""
    file: Path | None = None

    @property
    def title(self) -> str:
        return self.name or (self.file.stem if self.file else "Experiment")

    @property
    def folder(self) -> Path:
        """The folder that the experiment's paths are relative to."""
        return self.file.parent if self.file else Path.cwd()

    @property
    def marketplaces(self) -> list[Path]:
        many = self.marketplace if isinstance(self.marketplace, list) else [self.marketplace]
        return [located(self.folder, path) for path in many]

    def error(self, problem: str) -> ExperimentError:
        """Return an error for `problem` that names the experiment's file."""
        return _error(self.file, problem)


def located(folder: Path, path: str | Path) -> Path:
    return (folder / Path(path).expanduser()).resolve()


def default_out(file: Path) -> Path:
    return file.with_name(f"{file.stem}-results")


def experiment_of(file: Path | None, given: Mapping[str, Any]) -> Experiment:
    """Read the experiment in `file`. The keys in `given` replace those of the file."""
    file = file and file.expanduser().absolute()
    fields = {**(_read(file) if file else {}), **given}
    known = [*(Experiment.model_fields.keys() - {"common", "file"}), *OPTIONS]
    for key in fields:
        if key not in known:
            raise _error(file, f"there is no key {key!r}. {suggestion(key, known)}")
    common = {key: fields.pop(key) for key in OPTIONS if key in fields}
    try:
        return Experiment(**fields, common=common, file=file)
    except ValidationError as error:
        raise _error(file, f"{explain(error)}. See docs/experiments.md.") from None


def suggestion(wrong: str, known: Iterable[str]) -> str:
    names = sorted(known)
    close = get_close_matches(wrong.lower(), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def _read(file: Path) -> dict[str, Any]:
    with reading(file), file.open(encoding="utf-8-sig") as lines:
        if len(text := lines.read(MAX_FILE + 1)) > MAX_FILE:
            raise _error(file, "it is over 1 MiB. Keep the cases in a file of their own.")
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise _error(file, f"it is not valid TOML: {error}.") from None


def _error(file: Path | None, problem: str) -> ExperimentError:
    return ExperimentError(f"{file or 'The experiment'}: {problem}")
