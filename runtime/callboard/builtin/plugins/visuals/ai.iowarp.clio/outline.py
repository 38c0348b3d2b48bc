"""A surface as plain text. Writing it out also shows that it is small enough to draw."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from .catalogs import Component, children_of
from .limits import MAX_DRAWN, MAX_NESTING
from .values import Values, as_text, pointer

_MAX_ROWS = 20
_MAX_LINES = 200
_CELL = 40
_WIDTH = 78
_BAR = 24


def outline(components: Mapping[str, Component], data: dict[str, Any]) -> str:
    lines = _Outline(components, data).lines("root", "", 1)
    text = "\n".join([*lines[:_MAX_LINES], *_more(len(lines) - _MAX_LINES, "lines")])
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")


class _Outline:
    def __init__(self, components: Mapping[str, Component], data: dict[str, Any]) -> None:
        self._components, self._values, self._drawn = components, Values(data), 0

    def lines(self, id: str, scope: str, depth: int) -> list[str]:
        self._drawn += 1
        if self._drawn > MAX_DRAWN:
            raise ValueError(f"The surface draws over {MAX_DRAWN:,} components. Use a Table.")
        if depth > MAX_NESTING:
            raise ValueError(f"The components are nested more than {MAX_NESTING} deep.")
        component = self._components[id]
        children = [self.lines(*child, depth + 1) for child in self._children(component, scope)]
        return list(_lines(self._values.properties(component, scope), children))

    def _children(self, component: Component, scope: str) -> list[tuple[str, str]]:
        if not isinstance(template := component.get("children"), dict):
            return [(id, scope) for id in children_of(component)]
        path = pointer(template["path"], scope)
        items = self._values.data.get(path)
        count = len(items) if isinstance(items, list) else 0
        return [(template["componentId"], f"{path}/{index}") for index in range(count)]


def _lines(it: Component, children: list[list[str]]) -> Iterator[str]:
    inner = [line for child in children for line in child]
    label, value = as_text(it.get("label")), it.get("value")
    title = as_text(it.get("title")).splitlines()
    match it["component"]:
        case "Text":
            yield from as_text(it["text"]).splitlines()
        case "Row" if len(inner) == len(children) and len("  ".join(inner)) <= _WIDTH:
            yield "  ".join(inner)
        case "Card":
            yield from ["", *inner, ""]
        case "Tabs":
            for tab, lines in zip(it["tabs"], children, strict=True):
                yield from [f"{as_text(tab['title'])}:", *(line and f"  {line}" for line in lines)]
        case "Divider":
            yield "│" if it.get("axis") == "vertical" else "─" * _BAR
        case "Icon":
            yield f"({it['name'] if isinstance(it['name'], str) else 'icon'})"
        case "Image" | "Video" | "AudioPlayer" as kind:
            yield f"{as_text(it.get('description')) or kind}: {as_text(it['url'])[:200]}"
        case "Button":
            yield f"[ {' '.join(inner)} ]"
        case "CheckBox":
            yield f"[{'x' if value else ' '}] {label}"
        case "ChoicePicker":
            yield from [f"{label}:"] if label else []
            chosen = set(map(as_text, value if isinstance(value, list) else [value]))
            for option in it["options"]:
                yield f"  ({'x' if option['value'] in chosen else ' '}) {as_text(option['label'])}"
        case "Slider":
            span = f"{as_text(it.get('min', 0))} to {as_text(it['max'])}"
            yield f"{label or 'Value'}: {as_text(value)} ({span})"
        case "TextField" | "DateTimeInput":
            shown = "" if it.get("variant") == "obscured" else as_text(value)
            yield f"{label or 'When'}: {shown or '____'}"
        case "Table":
            yield from ["", *title, *_table(it["columns"], _records(it["rows"])), ""]
        case "Chart":
            yield from ["", *title, *_chart(it["xKey"], it["yKeys"], _records(it["series"])), ""]
        case "StandIn":
            yield it["name"]
            yield from (f"  {key}: {_cell(item, _WIDTH)}" for key, item in it["properties"])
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
    return [*lines, *_more(len(records) - _MAX_ROWS, "rows")]


def _chart(x: str, ys: list[str], records: list[dict[str, Any]]) -> list[str]:
    """Its table, with a bar for the first of `ys` if they are all amounts."""
    lines = _table([x, *ys], records)
    amounts: list[Any] = [record.get(ys[0]) for record in records[:_MAX_ROWS]]
    if not all(type(each) in (int, float) and each >= 0 for each in amounts) or not any(amounts):
        return lines
    bars = ["", "", *("█" * round(each / max(amounts) * _BAR) for each in amounts)]
    width = len(lines[1])
    return [
        f"{line:{width}}  {bar}".rstrip() for line, bar in zip_longest(lines, bars, fillvalue="")
    ]


def _cell(value: Any, width: int = _CELL) -> str:
    text = " ".join(as_text(value).split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _more(count: int, things: str) -> list[str]:
    return [f"… and {count:,} more {things}"] if count > 0 else []
