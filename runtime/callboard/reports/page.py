"""Renders a report from a template that extends `base.html`. All values are escaped as text.

The page's content security policy forbids every fetch, and every script except its own.
"""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from callboard_actors.config.atomic_write import atomic_writer

from ..formatting.text import count
from . import plots
from .numbers import duration, fixed, number, percent

_HERE = Path(__file__).parent


def write_page(file: Path, template: Path, script: Path | None = None, **context: Any) -> None:
    """Render `template` into `file`, which is replaced whole or not at all.

    The page is streamed, so `context` may hold generators. Templates have `plots`, `count`, and the
    filters `number`, `fixed`, `percent` and `duration`.
    """
    environment = Environment(
        loader=FileSystemLoader([template.parent, _HERE]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {each.__name__: each for each in (number, fixed, percent, duration)}
    code = script.read_text(encoding="utf-8") if script else ""
    checksum = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    pieces = environment.get_template(template.name).generate(
        plots=plots, count=count, script=Markup(code), script_checksum=checksum, **context
    )
    with atomic_writer(file) as page:
        page.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
