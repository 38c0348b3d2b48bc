"""The garbage collector's thresholds for processes that run actors."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = 20_000, 4, 4
"""The last two are below Python's defaults, which limits the added delay for old garbage."""


@contextmanager
def raised_gc_thresholds() -> Iterator[None]:
    """Collect cyclic garbage less often for the duration of the block.

    At Python's default threshold, the collector repeatedly traces every call in flight and frees
    nothing. A higher threshold, or one of zero, is left unchanged. The `callboard` command sets a
    higher one in `callboard.cli.main` to speed up its imports, so these thresholds apply only to
    Python programs and worker nodes.
    """
    before = gc.get_threshold()
    if 0 < before[0] < _THRESHOLDS[0]:
        gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
