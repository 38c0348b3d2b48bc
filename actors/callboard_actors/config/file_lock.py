"""A lock that processes share through a file."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """Hold an exclusive lock for the length of the block, waiting for any other holder first.

    The wait blocks the thread, and the lock is not reentrant. The system releases the lock if the
    process dies.

    Args:
        path: The lock file, which is created if it is missing. Its folder must exist.

    Raises:
        OSError: The file cannot be opened or locked.

    Example:
        with file_lock(state_dir("locks") / "notes"):
            notes.write_text(notes.read_text() + line)
    """
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing the file is not enough if another thread has forked in the meantime.
            fcntl.flock(file, fcntl.LOCK_UN)
