"""Draws small plots as inline SVG. The page's styles set the colours, so they follow its theme."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from .numbers import number
from .scales import Scale

COLOURS = 8
"""The number of colours, which are the classes `c0` to `c7` in `style.css`."""

_WIDTH, _HEIGHT, _MARGIN = 480, 260, 14
_ROW = 34
_MAX_NAME_LENGTH = 64


class Series(NamedTuple):
    """The points of one line."""

    name: str
    points: Sequence[tuple[float, float]]


class Interval(NamedTuple):
    """An estimate and the ends of its confidence interval."""

    name: str
    low: float
    middle: float
    high: float
    colour: int = 0


def lines(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    log_x: bool = False,
    log_y: bool = False,
    mark: tuple[float, str] | None = None,
) -> Markup:
    """Draw a line for each series, or a dot if it has one point. `mark` labels an x value."""
    points = [point for one in series for point in one.points]
    x = Scale.over((x for x, _ in points), 62, _WIDTH - 2 * _MARGIN, log=log_x)
    y = Scale.over((y for _, y in points), _HEIGHT - 44, _MARGIN, log=log_y)
    shapes = [*_x_axis(x, x_label, y.end, y.start), *_y_axis(y, y_label, x.start, x.end)]
    if mark:
        at = x(mark[0])
        shapes.append(_tag("line", "mark", x1=at, x2=at, y1=y.end, y2=y.start))
        shapes.append(_tag("text", "middle", mark[1], x=at, y=y.end - 4))
    for colour, (name, coordinates) in enumerate(series):
        style = f"c{colour % COLOURS}"
        path = " ".join(f"{x(a)},{y(b)}" for a, b in coordinates)
        shapes.append(_tag("polyline", style, _tag("title", "", name), points=path))
        for a, b in coordinates if len(coordinates) <= 30 else ():
            tip = _tag("title", "", f"{name}: {number(a)}, {number(b)}")
            shapes.append(_tag("circle", style, tip, cx=x(a), cy=y(b), r=4))
    return _svg(f"{y_label} by {x_label}", _HEIGHT, shapes) + legend(one.name for one in series)


def intervals(rows: Sequence[Interval], label: str) -> Markup:
    """Draw each row as a dot with a whisker, below the row's name."""
    ends = (end for row in rows for end in (row.low, row.high))
    x = Scale.over(ends, 2 * _MARGIN, _WIDTH - 2 * _MARGIN)
    bottom = _ROW * len(rows) + _MARGIN
    shapes = [*_x_axis(x, label, 0, bottom), _tag("line", "mark", x1=x(0), x2=x(0), y2=bottom)]
    for index, (name, low, middle, high, colour) in enumerate(rows, 1):
        style, y = f"c{colour % COLOURS}", index * _ROW - 4
        short = name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"
        tip = _tag("title", "", f"{name}: {number(middle)} ({number(low)} to {number(high)})")
        shapes += [
            _tag("text", "name", short, x=x.start + 5, y=y - 11),
            _tag("line", f"whisker {style}", tip, x1=x(low), x2=x(high), y1=y, y2=y),
            _tag("circle", style, tip, cx=x(middle), cy=y, r=5),
        ]
    return _svg(label, bottom + 44, shapes)


def legend(names: Iterable[str]) -> Markup:
    keys = (_tag("span", f"key c{n % COLOURS}", name) for n, name in enumerate(names))
    return _tag("div", "legend", Markup(" ").join(keys))


def _x_axis(x: Scale, label: str, top: float, bottom: float) -> Iterator[Markup]:
    for tick in x.ticks:
        yield _tag("line", "grid", x1=x(tick), x2=x(tick), y1=top, y2=bottom)
        yield _tag("text", "middle", number(tick), x=x(tick), y=bottom + 16)
    yield _tag("text", "middle", label, x=(x.start + x.end) / 2, y=bottom + 36)


def _y_axis(y: Scale, label: str, left: float, right: float) -> Iterator[Markup]:
    for tick in y.ticks:
        yield _tag("line", "grid", x1=left, x2=right, y1=y(tick), y2=y(tick))
        yield _tag("text", "end", number(tick), x=left - 6, y=y(tick) + 4)
    yield _tag("text", "middle", label, transform="rotate(-90)", x=-(y.start + y.end) / 2, y=11)


def _svg(label: str, height: float, shapes: Iterable[Markup]) -> Markup:
    box = {"viewBox": f"0 0 {_WIDTH} {height}", "role": "img", "aria-label": label}
    return _tag("svg", "plot", Markup().join(shapes), **box)


def _tag(name: str, style: str, content: str = "", /, **attributes: object) -> Markup:
    pairs = {"class": style, **attributes} if style else attributes
    written = Markup().join(Markup(' {}="{}"').format(*pair) for pair in pairs.items())
    return Markup("<{0}{1}>{2}</{0}>").format(name, written, content)
