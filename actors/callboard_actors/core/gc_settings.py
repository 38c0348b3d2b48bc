"""How often a process with actors looks for cyclic garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = 20_000, 4, 4
"""The last two are under Python's own, so that old garbage does not wait as much longer."""


@contextmanager
def raised_gc_thresholds() -> Iterator[None]:
    """At Python's own threshold, every call in flight is traced again and again, to no end."""
    before = gc.get_threshold()
    if 0 < before[0] < _THRESHOLDS[0]:
        gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
