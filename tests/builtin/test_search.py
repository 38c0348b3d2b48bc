import os
import re
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builtin.support import module

searching = module("workspace", "tools/searching")
glob, search = searching.fs_glob, searching.fs_search_text
patterns, walking = module("workspace", "patterns"), module("workspace", "walking")


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@pytest.mark.parametrize("in_git", [True, False])
def test_ignore_files_are_respected(workspace, in_git):
    ignores = {".gitignore": "\ufeff*.log\r\nbuild/\r\n", "src/.ignore": "!keep.log\nmade.py\n"}
    names = ["a.log", "build/b.py", "src/c.log", "src/keep.log", "src/made.py", ".ci/d.py"]
    write_files(workspace, ignores | dict.fromkeys(names + [".git/config"] * in_git, "needle"))
    assert search(query="needle") == ".ci/d.py:1:needle\nsrc/keep.log:1:needle"
    assert glob("**/*.{py,log}") == ".ci/d.py\nsrc/keep.log"
    assert glob("*.log", "src") == "src/keep.log"
    assert search("a.log", query="needle") == "a.log:1:needle"


def test_a_repository_is_not_bound_by_the_gitignore_above_it(workspace):
    write_files(workspace.parent, {".gitignore": "*", "work/.git/HEAD": "", "work/a": ""})
    assert glob("*") == "a"


def test_no_link_or_pattern_leads_out(workspace):
    outside = workspace.parent / "outside"
    (workspace / "folder").symlink_to(outside)
    (workspace / "file").symlink_to(outside / "private.txt")
    (workspace / "loop").symlink_to(".")
    assert search(query="combination") == "[No line matches.]"
    for pattern in ("**", "folder/*", "{..,x}/outside/*", "[.][.]/*/*"):
        assert glob(pattern).startswith("[No file")
    for pattern in ("../outside/*", f"{outside}/*", "a/../../*"):
        with pytest.raises(ValueError, match="must stay below"):
            glob(pattern)
        with pytest.raises(ValueError, match="must stay below"):
            search(query="combination", file_glob=pattern)


def test_what_is_not_text_is_passed_over(workspace):
    write_files(workspace, {"a": "\0needle", "z": "\ufeffNeedle\r\n"})
    os.mkfifo(workspace / "fifo")
    assert search(query="^needle$") == "z:1:Needle"
    assert search(query="needle", case_sensitive=True) == "[No line matches.]"


def test_context_limit_and_file_glob(workspace):
    write_files(workspace, {"d/a.py": "1\nx\n3\n4\n5\nx\nx\n", "b.md": "x"})
    assert search(query="x", file_glob="*.py", context_lines=1, limit=2).split("\n") == [
        *("d/a.py-1-1", "d/a.py:2:x", "d/a.py-3-3", "d/a.py-5-5", "d/a.py:6:x"),
        "[More than 2 lines match. Narrow the search, or raise limit.]",
    ]
    assert glob(f"{workspace}/d/*.py") == "d/a.py"


def test_a_large_file_is_searched_to_its_end(workspace):
    write_files(
        workspace, {"big": "123456789\r\n" * 1_000_000 + "y" * 9999 + "needle" + "y" * 9999}
    )
    assert re.fullmatch("big:1000001:…y{200}needley{194}…", search(query="needle"))


def test_patterns_that_would_backtrack_for_ever_end(workspace):
    write_files(workspace, {"a" * 200: "a" * 100_000 + "!"})
    assert search(query="(a+)+$") == "[No line matches.]"
    assert glob("*a" * 40 + "b").startswith("[No file")


def test_a_wrong_pattern_is_explained(workspace):
    with pytest.raises(ValueError, match="not a regular expression"):
        search(query="print(")
    with pytest.raises(ValueError, match="not valid"):
        glob("*.{a,b")


@given(
    st.lists(st.sampled_from(["a", "é", ".", "*", "?", "[ab]", "[!a]", "+", ","])),
    st.text("abé.+,", max_size=4),
)
def test_a_glob_of_one_name_agrees_with_fnmatch(parts, name):
    if (pattern := "".join(parts)) != "..":
        assert patterns.glob(pattern)(name) == fnmatchcase(name, pattern)


@given(st.text("ab \n"), st.sampled_from(["a", "^$", "b$", "^a.*b", r"a\s+b", "x*", "[^a]"]))
def test_the_lines_found_are_those_that_match(text, query):
    found = walking.lines_found(text.encode(), patterns.regex(query, True), 0, 1000)
    expected = [n for n, line in enumerate(text.splitlines()) if re.search(query, line)]
    assert [line.number for line in found] == expected
