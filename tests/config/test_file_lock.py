import fcntl

import pytest

from callboard.sdk import file_lock


def test_the_lock_excludes_others_until_the_block_ends(tmp_path):
    path = tmp_path / "lock"
    with path.open("a") as other:
        with file_lock(path), pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
