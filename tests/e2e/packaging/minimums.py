"""Fails unless every dependency is installed at the minimum version that Callboard declares.

A resolver picks a later version when another package asks for one. The minimum is then untested.
"""

import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version


def untested_minimums():
    for requirement in map(Requirement, requires("callboard")):
        installed = Version(version(requirement.name))
        minimums = [Version(s.version) for s in requirement.specifier if s.operator == ">="]
        if installed not in minimums:
            yield f"{requirement.name}: {installed} is the lowest version that can be installed."


if __name__ == "__main__":
    if problems := list(untested_minimums()):
        sys.exit("\n".join([*problems, "Make each of these the minimum in pyproject.toml."]))
