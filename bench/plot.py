"""The ratios as a picture: a bar for each workload, and a tick at its target if it has one."""

import math
from html import escape

from bench.report import Row

LABELS, DOUBLING, LINE = 330, 64, 24
"""Pixels: for the names, for a factor of two, and for a row."""
POWERS = range(-1, 6)
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
line { stroke: #d0d7de } .target, .even { stroke: #1f2328; stroke-width: 2 } .even { opacity: .4 }
.met { fill: #2563c9 } .missed { fill: #d9730d } .unjudged { fill: #8c959f }
"""


def _x(ratio: float) -> float:
    return LABELS + (min(max(math.log2(ratio), POWERS[0]), POWERS[-1]) - POWERS[0]) * DOUBLING


def _line(style: str, x: float, top: float, bottom: float) -> str:
    return f'<line class="{style}" x1="{x:.0f}" x2="{x:.0f}" y1="{top}" y2="{bottom}"/>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def plot(rows: list[Row]) -> str:
    ranked = [row for row in rows if row.ratio]
    bottom, right = 40 + LINE * len(ranked), _x(math.inf)
    shapes = [_text(12, 22, "Times better than the best peer. The black tick is the target.")]
    for power in POWERS:
        shapes.append(_line("" if power else "even", _x(2**power), 36, bottom))
        shapes.append(_text(_x(2**power), bottom + 18, f"{2**power:g}x", "middle"))
    for number, row in enumerate(ranked):
        top, (left, end) = 40 + LINE * number, sorted((_x(1), _x(row.ratio)))
        bar = f'x="{left:.0f}" y="{top + 4}" width="{end - left:.0f}" height="{LINE - 10}"'
        style = {True: "met", False: "missed", None: "unjudged"}[row.met]
        shapes += [
            _text(12, top + 16, f"{row.workload}  {row.title}"),
            f'<rect class="{style}" {bar}/>',
            _text(right + 56, top + 16, f"{row.ratio:.1f}x", "end"),
        ]
        if row.target:
            tick = _x(float(row.target.removesuffix("x")))
            shapes.append(_line("target", tick, top + 1, top + LINE - 3))
    size = f'width="{right + 68:.0f}" height="{bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{STYLE}</style>'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
