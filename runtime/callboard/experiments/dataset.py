"""Reads cases one at a time from JSON Lines, a JSON list, a delimited table, or Python rows."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from callboard_actors.execution.serialization import jsonable

from .errors import ExperimentError, reading
from .spec import Experiment, located

Case = dict[str, Any]
"""One row of a dataset: `id`, `input`, `target`, and any other fields."""

MAX_LINE = 16 * 2**20
_FIELDS = ("id", "input", "target")
_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_CODE = "dataset_invalid"


class LocatedCase(NamedTuple):
    """A case, and its position in the dataset for error messages."""

    where: str
    case: Case


def read_cases(experiment: Experiment) -> Iterator[LocatedCase]:
    """Yield each case with its position. A case without an id gets its number as its id."""
    dataset = experiment.dataset
    if isinstance(dataset, Path):
        source = located(experiment.folder, dataset)
        name, rows = str(source), _file_rows(source)
    else:
        name, rows = "The dataset", _given_rows(dataset)
    number = 0
    for number, (place, row) in enumerate(rows, 1):
        yield LocatedCase(where := f"{name}, {place}", _case(where, number, row))
    if not number:
        raise invalid(name, "there are no cases. Each needs an input, and usually a target.")


def invalid(where: object, problem: str) -> ExperimentError:
    return ExperimentError(f"{where}: {problem}", _CODE)


def _case(where: str, number: int, row: Any) -> Case:
    if isinstance(row, Mapping):  # A data frame has NaN for an empty cell.
        row = {k: None if isinstance(v, float) and isnan(v) else v for k, v in row.items()}
    if not isinstance(row := jsonable(row), Mapping):
        raise invalid(where, 'a case must be an object, such as {"input": "…", "target": "…"}.')
    case = {_field(str(name)): value for name, value in row.items()}
    if len(case) < len(row):
        raise invalid(where, "two fields have the same name. Rename one.")
    if case.get("input") is None or not str(case["input"]).strip():
        raise invalid(where, "this case has no input. Fill it in, or delete the row.")
    if (id := case.setdefault("id", number)) in ("", None) or type(id) not in (str, int):
        raise invalid(where, "the id must be text or a whole number. Give every case one.")
    return {"target": None, **case}


def _field(name: str) -> str:
    name = name.strip()
    return name.lower() if name.lower() in _FIELDS else name


def _given_rows(rows: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(rows, "to_dict") and hasattr(rows, "iterrows"):  # A pandas data frame.
        rows = rows.to_dict("records")
    if not isinstance(rows, Iterable):
        raise invalid("The dataset", "give the name of a file, or a list of rows.")
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _file_rows(file: Path) -> Iterator[tuple[str, Any]]:
    reader = _READERS.get(file.suffix.lower())
    if reader is None:
        raise invalid(file, f"save the dataset as one of {', '.join(_READERS)}.")
    with reading(file, _CODE), file.open(encoding="utf-8-sig") as text:
        yield from reader(file, _lines(file, text))


def _lines(file: Path, text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise invalid(file, "a line is over 16 MiB. Write one case a line, as JSON Lines.")
        yield line


def _json_rows(file: Path, lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    """Yield the rows of a file that has one object on each line, or one list of objects."""
    for number, line in enumerate(lines, 1):
        try:
            if line.lstrip().startswith("["):
                rows = json.loads("".join([line, *lines]))
                yield from ((f"item {item}", row) for item, row in enumerate(rows, 1))
            elif line.strip():
                yield f"line {number}", json.loads(line.rstrip())
        except json.JSONDecodeError as error:
            where = f"{file}, line {number + error.lineno - 1}"
            raise invalid(where, f"{error.msg}. Write one JSON object a line.") from None
        except UnicodeDecodeError:
            raise
        except ValueError as error:
            raise invalid(f"{file}, line {number}", f"{error}.") from None


def _table_rows(file: Path, lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    top = list(islice(lines, _MAX_LINES_ABOVE_HEADER))
    above, separator = _find_header(file, top)
    table = csv.reader(
        chain(top[above:], lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    start = above + 1
    try:
        header = [_field(name) for name in next(table)]
        if duplicates := [name for name in set(header) if name and header.count(name) > 1]:
            raise invalid(file, f"two columns are called {min(duplicates)!r}. Rename one.")
        start = above + table.line_num + 1
        for row in table:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                hint = f"Put a cell that holds {separator!r} in double quotes."
                raise invalid(
                    f"{file}, line {start}", f"this row has more cells than columns. {hint}"
                )
            if any(cells) and list(map(_field, cells)) != header:
                padded = zip(header, chain(cells, [""] * len(header)), strict=False)
                yield f"line {start}", {name: cell for name, cell in padded if name}
            start = above + table.line_num + 1
    except csv.Error as error:
        hint = 'Close each quoted cell, and write a " inside one as "".'
        raise invalid(f"{file}, line {start}", f"{error}. {hint}") from None


def _find_header(file: Path, top: list[str]) -> tuple[int, str]:
    """Return the number of lines above the header, and the separator of its cells."""
    for above, line in enumerate(top):
        for separator in _SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if "input" in map(_field, names):
                return above, separator
    raise invalid(file, "no column is called input. The header should read: id,input,target")


_READERS = {
    ".jsonl": _json_rows,
    ".ndjson": _json_rows,
    ".json": _json_rows,
    ".csv": _table_rows,
    ".tsv": _table_rows,
    ".txt": _table_rows,
}
