"""Properties of the source tree as a whole."""

import re

import pytest

from callboard_actors.core.imports import find
from tests.manual import ROOT

SOURCES = [
    path
    for folder in ("bus", "actors", "runtime")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if "ai.iowarp.clio" not in path.parts
]
NAMED_BY_STRINGS = sorted(
    {name for path in SOURCES for name in re.findall(r'"(callboard[\w.]*:\w+)"', path.read_text())}
)


@pytest.mark.parametrize("name", NAMED_BY_STRINGS)
def test_code_that_is_named_by_a_string_exists(name):
    """Such a name keeps an import out of start-up, and no type checker follows it."""
    assert callable(find(name))
