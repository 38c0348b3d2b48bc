import os
import stat

import pytest

from callboard.sdk import atomic_writer
from callboard_actors.config.atomic_write import write_atomically


@pytest.fixture
def path(tmp_path):
    (tmp_path / "folder").mkdir()
    path = tmp_path / "folder" / "notes"
    path.write_text("old")
    path.chmod(0o754)
    return path


def test_the_file_changes_when_the_block_ends_and_keeps_its_mode(path):
    with atomic_writer(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_text() == "old"
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o754)


def test_an_error_in_the_block_leaves_only_the_old_file(path):
    with pytest.raises(ZeroDivisionError), atomic_writer(path) as file:
        file.write(b"new" * (1 // 0))
    assert (path.read_text(), os.listdir(path.parent)) == ("old", ["notes"])


def test_text_is_private_whatever_the_old_mode_was(path):
    write_atomically(path, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def test_without_replace_the_first_writer_wins(path):
    with pytest.raises(FileExistsError):
        write_atomically(path, "new", replace=False)
    assert (path.read_text(), os.listdir(path.parent)) == ("old", ["notes"])
