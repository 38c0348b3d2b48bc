"""References to plugins and agents, which are written as `[marketplace/]id[@range]`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reference:
    """A parsed reference. A part that was left out is an empty string."""

    marketplace: str
    id: str
    range: str

    @classmethod
    def parse(cls, text: str) -> "Reference":
        name, _, versions = text.partition("@")
        marketplace, _, id = name.strip().rpartition("/")
        return cls(marketplace, id, versions.strip())

    def accepts(self, version: str) -> bool:
        """Return whether `version` is in the range. Raise `ValueError` for an invalid npm range."""
        if self.range in ("", "*"):
            return True
        from semantic_version import NpmSpec, Version

        # npm allows a space after an operator, and CLIO a comma between comparisons.
        words = re.sub(r"([<>=~^])\s+", r"\1", self.range.replace(",", " ").replace("==", "="))
        try:
            wanted = NpmSpec(" ".join(words.split()))
        except (ValueError, AttributeError):
            raise ValueError(f"{self.range!r} is not a version range such as ^1.2") from None
        try:
            return Version.coerce(version.removeprefix("v")) in wanted
        except ValueError:
            return False


def without(references: Iterable[str], others: Iterable[str]) -> list[str]:
    """Return the `references` whose plugin id does not occur in `others`."""
    ids = {Reference.parse(text).id for text in others}
    return [text for text in references if Reference.parse(text).id not in ids]


def major(version: str) -> str:
    """Return the major part of a version, such as `1` for `v1.2.3`."""
    return version.removeprefix("v").partition(".")[0]
