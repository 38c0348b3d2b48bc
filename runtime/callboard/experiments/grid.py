"""Expands a grid into arms, one for each combination of its values. It does no I/O."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from callboard_actors.execution.serialization import jsonable
from callboard_actors.flows.flow import Flow, choice_of
from callboard_actors.protocol.chat import Settings

from .spec import OPTIONS, TABLES, Experiment, suggestion

MAX_ARMS = 1000
_MAX_LABEL_LENGTH = 40


@dataclass(frozen=True)
class Arm:
    """One combination of the grid's values."""

    label: str
    values: dict[str, Any]
    """The arm's value for each key of the grid, as JSON data."""
    options: dict[str, Any]
    """All options of the arm's trials, including those that every arm shares."""


def arms_of(experiment: Experiment) -> list[Arm]:
    axes = dict(_axes(experiment, experiment.grid))
    if (count := math.prod(map(len, axes.values()))) > MAX_ARMS:
        raise experiment.error(
            f"the grid has {count:,} arms, but the limit is {MAX_ARMS:,}. Vary fewer values, or "
            "split the experiment."
        )
    labelled = [
        list(zip(values, _labels(key, values), strict=True)) for key, values in axes.items()
    ]
    arms = []
    for choice in product(*labelled):
        options: dict[str, Any] = {}
        chosen = {key: value for key, (value, _) in zip(axes, choice, strict=True)}
        for key, value in [*experiment.common.items(), *chosen.items()]:
            _set(experiment, options, key, value)
        label = ", ".join(label for _, label in choice if label) or "all trials"
        arms.append(Arm(label, {key: to_plain(value) for key, value in chosen.items()}, options))
    return arms


def to_plain(value: Any) -> Any:
    """Return an option as JSON data. A function or a class becomes its name."""
    if isinstance(value, Flow):
        options = choice_of(value).options
        return {"id": value.id, **to_plain(options)} if options else value.id
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return getattr(value, "__name__", type(value).__name__) if callable(value) else jsonable(value)


def _axes(
    experiment: Experiment, grid: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, list[Any]]]:
    """Yield each key with its values. TOML reads a dotted key as a table, which is flattened."""
    for name, values in grid.items():
        key = prefix + name
        if key.partition(".")[0] not in OPTIONS and key not in Settings.model_fields:
            hint = suggestion(key, [*OPTIONS, *Settings.model_fields])
            raise experiment.error(f"the grid cannot vary {key!r}. {hint}")
        if isinstance(values, Mapping) and not prefix:
            yield from _axes(experiment, values, f"{key}.")
        elif isinstance(values, list | tuple | range) and values:
            yield key, list(values)
        else:
            raise experiment.error(f"grid.{key} must be a list of values, with at least one.")


def _set(experiment: Experiment, options: dict[str, Any], key: str, value: Any) -> None:
    option, _, part = key.partition(".")
    if key in Settings.model_fields:
        option, part = "settings", key
    if part and option not in TABLES:
        raise experiment.error(
            f"the grid cannot vary {key}, because only {', '.join(TABLES)} have parts that a "
            "dotted key can name."
        )
    if option not in TABLES:
        options[option] = value
    elif part or isinstance(value, Mapping):
        options[option] = {**options.get(option, {}), **({part: value} if part else value)}
    else:
        raise experiment.error(f"{key} takes a table, such as {{ name = 1 }}, not {value!r}.")


def _labels(key: str, values: list[Any]) -> list[str]:
    """Return a short, unique label for each value. A key that does not vary needs no label."""
    if len(values) == 1 and key not in ("agent", "flow"):
        return [""]
    prefix = "" if key in ("agent", "model", "flow") else f"{key.rpartition('.')[2]}="
    texts = (_label_text(to_plain(value)) for value in values)
    short = [t if len(t) <= _MAX_LABEL_LENGTH else f"{t[: _MAX_LABEL_LENGTH - 1]}…" for t in texts]
    counts = Counter(short)
    return [
        f"{prefix}{text} #{number}" if counts[text] > 1 else f"{prefix}{text}"
        for number, text in enumerate(short, 1)
    ]


def _label_text(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (_label_text(v) if k == "id" else f"{k}:{_label_text(v)}" for k, v in value.items())
        return " ".join(pairs) or "none"
    if isinstance(value, list):
        return "+".join(map(_label_text, value)) or "none"
    return (" ".join(value.split()) or "none") if isinstance(value, str) else json.dumps(value)
