import shutil

import pytest

from callboard.testing import callboard_home, run_agent
from tests.cli.conftest import cli, start

__all__ = ["callboard_home", "cli", "run_agent", "start"]


@pytest.fixture
def marketplace(pytestconfig, tmp_path):
    """A copy of the example lab, in the place that the manual's commands name."""
    lab, leftovers = "examples/lab", shutil.ignore_patterns("results", "__pycache__")
    return shutil.copytree(pytestconfig.rootpath / lab, tmp_path / lab, ignore=leftovers)
