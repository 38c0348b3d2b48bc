import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builtin.support import module

reading, writing = module("workspace", "tools/reading"), module("workspace", "tools/writing")
read, write, edit = reading.fs_read_file, writing.fs_write_file, writing.fs_edit_file
edited = module("workspace", "changes").edited


def test_a_file_reads_alike_however_it_was_saved(workspace):
    (workspace / "clean").write_bytes("é\nb\n".encode())
    (workspace / "saved").write_bytes("\ufeffé\r\nb\r\n".encode())
    assert read("clean") == read("saved") == "1\té\n2\tb"


def test_the_pages_of_a_long_file_add_up_to_it(workspace):
    lines = [f"{n} " + "x" * (n % 200) for n in range(5000)]
    (workspace / "long").write_text("\n".join(lines))
    seen = []
    while len(seen) < len(lines):
        page = read("long", offset=len(seen) + 1)
        assert len(page) < reading.MAX_PAGE + 100
        seen += [line.partition("\t")[2] for line in page.split("\n") if line[0] != "["]
        assert len(seen) == len(lines) or page.endswith(f"offset={len(seen) + 1}.]")
    assert seen == lines
    assert read("long", 3, 1) == "3\t2 xx\n[The file goes on: read from offset=4.]"
    assert read("long", 9999) == "[The file ends before line 9999.]"


def test_huge_and_binary_files_give_bounded_results(workspace):
    with (workspace / "sparse").open("wb") as file:
        file.truncate(1 << 36)
    assert read("sparse") == "[sparse is binary, not UTF-8 text: 68,719,476,736 bytes.]"
    with pytest.raises(ValueError, match="over the limit"):
        edit("sparse", "a", "b")
    (workspace / "line").write_text("x" * (3 << 20) + "\nnext")
    assert len(read("line")) < reading.MAX_LINE + 100
    assert read("line", offset=2) == "2\tnext"


@pytest.mark.parametrize("use", [read, lambda p: write(p, "x"), lambda p: edit(p, "a", "b")])
def test_only_regular_files_are_opened(workspace, use):
    os.mkfifo(workspace / "fifo")
    with pytest.raises(OSError, match="not a regular file"):
        use("fifo")
    with pytest.raises(IsADirectoryError, match="fs_list_directory"):
        use(".")


def test_a_write_keeps_mode_mark_endings_and_links(workspace):
    file = workspace / "run.bat"
    file.write_bytes(b"\xef\xbb\xbfold\r\n")
    file.chmod(0o750)
    (workspace / "link").symlink_to("run.bat")
    with file.open("rb") as opened_before:
        write("link", "a\nb\n")
        assert opened_before.read() == b"\xef\xbb\xbfold\r\n"
    assert file.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"
    assert stat.S_IMODE(file.stat().st_mode) == 0o750
    assert reading.fs_list_directory() == "link@\nrun.bat"


def test_a_new_file_is_written_as_given(workspace):
    write("a/b/c", "x\r\ny\n")
    assert (workspace / "a/b/c").read_bytes() == b"x\r\ny\n"
    edit("d", "", "made")
    assert (workspace / "d").read_text() == "made"
    assert reading.fs_list_directory(limit=1) == "a/\n[1 more. Raise limit, or use fs_glob.]"


def test_an_edit_changes_nothing_but_its_match(workspace):
    (workspace / "f").write_bytes(b"\xef\xbb\xbfa\r\nb\r\ncaf\xe9\nd\r\n")
    edit("f", "a\nb\n", "\\1\nc\n")
    assert (workspace / "f").read_bytes() == b"\xef\xbb\xbf\\1\r\nc\r\ncaf\xe9\nd\r\n"


def test_an_unclear_edit_is_refused(workspace):
    write("f", "a a")
    for old, why in {"a": "occurs 2 times", "b": "not in the file", "": "is empty"}.items():
        with pytest.raises(ValueError, match=why):
            edit("f", old, "x")
    assert edit("f", "a", "x", replace_all=True) == "Made 2 replacements in f."
    assert read("f") == "1\tx x"


texts = st.text("a.\\\n", min_size=1, max_size=6)


@given(texts, texts, texts, st.sampled_from(["\n", "\r\n"]))
def test_an_edit_is_a_replacement_under_either_ending(before, old, new, ending):
    text = f"{before}{old}\n"
    result, count = edited(text.replace("\n", ending), old, new, True)
    assert (result, count) == (text.replace(old, new).replace("\n", ending), text.count(old))


def test_parallel_edits_of_one_file_all_land(workspace):
    write("f", "".join(f"<{n}>\n" for n in range(40)))
    with ThreadPoolExecutor(40) as pool:
        for n in range(40):
            pool.submit(copy_context().run, edit, "f", f"<{n}>", f"({n})")
    assert (workspace / "f").read_text() == "".join(f"({n})\n" for n in range(40))
