"""The reference's lists, beside the code."""

import ast
import re
from pathlib import Path

import pytest

import callboard
from callboard import sdk, testing
from tests.manual import read, tracked


def listed(heading):
    """The names in the first column of the tables under a heading."""
    section = read("docs/reference.md").partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    return sorted(re.findall(r"`(.*?)`", "".join(cells)))


def in_the_source(pattern):
    files = tracked("bus/*.py", "actors/*.py", "runtime/*.py")
    return {name for file in files for name in re.findall(pattern, read(file))}


@pytest.mark.parametrize("module", [callboard, sdk])
def test_the_exports(module):
    assert listed(f"`{module.__name__}`") == sorted(module.__all__)


def test_the_names_for_testing():
    body = ast.parse(Path(testing.__file__).read_text(encoding="utf-8")).body
    names = [each.name for each in body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    names += [each.targets[0].id for each in body if isinstance(each, ast.Assign)]
    assert listed("`callboard.testing`") == sorted(name for name in names if name[0] != "_")


def test_the_variables():
    variables = set(listed("Environment variables"))
    ours = {name for name in variables if name.startswith("CALLBOARD_")}
    assert ours == in_the_source(r"\bCALLBOARD_[A-Z_]+")
    assert variables >= in_the_source(r'environ\.(?:get|pop)\("(?!OTEL_)(\w+)"')


def test_the_folders_of_the_home():
    folders = in_the_source(r'state_dir\("(.+?)"\)')
    assert listed("The home") == sorted(f"{folder}/" for folder in folders)
