"""Properties of the source tree as a whole."""

import ast
import inspect
import re
from collections import Counter

import pytest

import callboard
from callboard import sdk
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


def test_no_class_name_has_two_meanings():
    modules = (ast.parse(path.read_text()).body for path in SOURCES)
    names = Counter(node.name for body in modules for node in body if type(node) is ast.ClassDef)
    repeated = [name for name, count in names.items() if count > 1]
    assert repeated == ["ToolResult"]  # Flux-CLI's tools import a class of that name.


def _docstring(value):
    """A method may inherit its docstring, and a class may have it on its constructor."""
    if inspect.isclass(value):
        return value.__doc__ or ("__init__" in vars(value) and value.__init__.__doc__)
    return inspect.getdoc(value)


@pytest.mark.parametrize("module", [callboard, sdk])
def test_every_public_class_function_and_method_has_a_docstring(module):
    public = {name: getattr(module, name) for name in module.__all__}
    for name, value in list(public.items()):
        if inspect.isclass(value):
            members = vars(value).items()
            public |= {f"{name}.{key}": member for key, member in members if key[0] != "_"}
    documented = (inspect.isclass, inspect.isfunction, lambda value: type(value) is property)
    missing = [
        name
        for name, value in public.items()
        if any(is_kind(value) for is_kind in documented) and not _docstring(value)
    ]
    assert missing == []
