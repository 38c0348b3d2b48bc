"""Renders a surface as plain text, which also checks that it is small enough to draw."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from .catalogs import Component, children_of
from .limits import MAX_DRAWN, MAX_NESTING
from .values import Evaluator, as_text, pointer

_MAX_ROWS = 20
_MAX_LINES = 200
_CELL_WIDTH = 40
_LINE_WIDTH = 78
_BAR_WIDTH = 24


def outline(components: Mapping[str, Component], data: dict[str, Any]) -> str:
    """Return a surface as text. Raises `ValueError` if it is over a limit."""
    lines = _Outline(components, data).lines("root", "", 1)
    text = "\n".join([*lines[:_MAX_LINES], *_omitted_notice(len(lines) - _MAX_LINES, "lines")])
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")


class _Outline:
    """A traversal of the component tree that counts how many components are drawn."""

    def __init__(self, components: Mapping[str, Component], data: dict[str, Any]) -> None:
        self._components, self._evaluator, self._drawn = components, Evaluator(data), 0

    def lines(self, id: str, scope: str, depth: int) -> list[str]:
        self._drawn += 1
        if self._drawn > MAX_DRAWN:
            raise ValueError(f"The surface draws over {MAX_DRAWN:,} components. Use a Table.")
        if depth > MAX_NESTING:
            raise ValueError(f"The components are nested more than {MAX_NESTING} deep.")
        component = self._components[id]
        children = [self.lines(*child, depth + 1) for child in self._children(component, scope)]
        return list(_lines(self._evaluator.properties(component, scope), children))

    def _children(self, component: Component, scope: str) -> list[tuple[str, str]]:
        """Return the id and the data scope of each child, with a template expanded."""
        if not isinstance(template := component.get("children"), dict):
            return [(id, scope) for id in children_of(component)]
        path = pointer(template["path"], scope)
        items = self._evaluator.data.get(path)
        count = len(items) if isinstance(items, list) else 0
        return [(template["componentId"], f"{path}/{index}") for index in range(count)]


def _lines(component: Component, children: list[list[str]]) -> Iterator[str]:
    """Yield the lines of one component, given the lines of each of its children."""
    inner = [line for child in children for line in child]
    label, value = as_text(component.get("label")), component.get("value")
    title = as_text(component.get("title")).splitlines()
    match component["component"]:
        case "Text":
            yield from as_text(component["text"]).splitlines()
        case "Row" if len(inner) == len(children) and len("  ".join(inner)) <= _LINE_WIDTH:
            yield "  ".join(inner)
        case "Card":
            yield from ["", *inner, ""]
        case "Tabs":
            for tab, lines in zip(component["tabs"], children, strict=True):
                yield from [f"{as_text(tab['title'])}:", *(line and f"  {line}" for line in lines)]
        case "Divider":
            yield "│" if component.get("axis") == "vertical" else "─" * _BAR_WIDTH
        case "Icon":
            yield f"({component['name'] if isinstance(component['name'], str) else 'icon'})"
        case "Image" | "Video" | "AudioPlayer" as kind:
            description = as_text(component.get("description")) or kind
            yield f"{description}: {as_text(component['url'])[:200]}"
        case "Button":
            yield f"[ {' '.join(inner)} ]"
        case "CheckBox":
            yield f"[{'x' if value else ' '}] {label}"
        case "ChoicePicker":
            yield from [f"{label}:"] if label else []
            chosen = set(map(as_text, value if isinstance(value, list) else [value]))
            for option in component["options"]:
                yield f"  ({'x' if option['value'] in chosen else ' '}) {as_text(option['label'])}"
        case "Slider":
            span = f"{as_text(component.get('min', 0))} to {as_text(component['max'])}"
            yield f"{label or 'Value'}: {as_text(value)} ({span})"
        case "TextField" | "DateTimeInput":
            shown = "" if component.get("variant") == "obscured" else as_text(value)
            yield f"{label or 'When'}: {shown or '____'}"
        case "Table":
            yield from ["", *title, *_table(component["columns"], _records(component["rows"])), ""]
        case "Chart":
            yield from [
                "",
                *title,
                *_chart(component["xKey"], component["yKeys"], _records(component["series"])),
                "",
            ]
        case "StandIn":
            yield component["name"]
            yield from (
                f"  {key}: {_cell(item, _LINE_WIDTH)}" for key, item in component["properties"]
            )
            yield from inner
        case _:
            yield from inner


def _records(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _table(columns: Sequence[Any], records: list[dict[str, Any]]) -> list[str]:
    columns = [{"key": each} if isinstance(each, str) else each for each in columns]
    rows = [[_cell(each.get("label", each["key"])) for each in columns]]
    rows += ([_cell(record.get(each["key"])) for each in columns] for record in records[:_MAX_ROWS])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["─" * width for width in widths])
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [*lines, *_omitted_notice(len(records) - _MAX_ROWS, "rows")]


def _chart(x: str, ys: list[str], records: list[dict[str, Any]]) -> list[str]:
    """Return a chart as a table, with bars for the first of `ys` if it has no negative values."""
    lines = _table([x, *ys], records)
    amounts: list[Any] = [record.get(ys[0]) for record in records[:_MAX_ROWS]]
    if not all(type(each) in (int, float) and each >= 0 for each in amounts) or not any(amounts):
        return lines
    bars = ["", "", *("█" * round(each / max(amounts) * _BAR_WIDTH) for each in amounts)]
    width = len(lines[1])
    return [
        f"{line:{width}}  {bar}".rstrip() for line, bar in zip_longest(lines, bars, fillvalue="")
    ]


def _cell(value: Any, width: int = _CELL_WIDTH) -> str:
    text = " ".join(as_text(value).split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _omitted_notice(count: int, unit: str) -> list[str]:
    return [f"… and {count:,} more {unit}"] if count > 0 else []
