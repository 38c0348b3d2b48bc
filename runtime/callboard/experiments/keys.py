"""The keys under which trials are stored. A key is a hash of everything that a trial runs with."""

from collections import Counter
from collections.abc import Iterable

from .dataset import Case
from .store import key_of

ArmKey = tuple[str, int]


def numbered(keys: Iterable[str]) -> list[ArmKey]:
    """Number the arms that have equal keys, so that each has its own trials, as in an A/A test."""
    seen, result = Counter[str](), []
    for key in keys:
        result.append((key, seen[key]))
        seen[key] += 1
    return result


def case_key(case: Case, isolation: str, workspace_checksum: str) -> str:
    """Return the part of a key that all trials of a case share."""
    return key_of(str(case["id"]), case["input"], (isolation, workspace_checksum))


def trial_hash(case: str, repeat: int, seed: int, arm: ArmKey) -> str:
    """Return a trial's key, without `KEY_PREFIX`. `case` is the result of `case_key`."""
    return key_of(case, repeat, seed, arm)
