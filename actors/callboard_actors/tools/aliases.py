"""Maps tool names to names that every model endpoint accepts."""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

MAX_LENGTH = 64
_INVALID_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


def aliases(names: Sequence[str]) -> dict[str, str]:
    """Map each name to a distinct alias of 1 to 64 letters, digits, `_` and `-`.

    A valid name is its own alias. In any other name, each invalid character becomes `_`. If the
    result is too long or collides with another, it ends in a hash of the real name. The aliases do
    not depend on the order of `names`.
    """
    plain = {name: _INVALID_CHARACTER.sub("_", name) for name in sorted(names)}
    counts = Counter(plain.values())
    chosen = {
        name: alias
        for name, alias in plain.items()
        if 0 < len(alias) <= MAX_LENGTH and (alias == name or counts[alias] == 1)
    }
    taken = set(chosen.values())
    for name, stem in plain.items():
        if name not in chosen:
            chosen[name] = next(alias for alias in _with_digest(name, stem) if alias not in taken)
            taken.add(chosen[name])
    return {name: chosen[name] for name in names}


def _with_digest(name: str, stem: str) -> Iterator[str]:
    for attempt in itertools.count():
        suffix = "_" + hashlib.sha256(f"{attempt}:{name!a}".encode()).hexdigest()[:8]
        yield stem[: MAX_LENGTH - len(suffix)] + suffix
