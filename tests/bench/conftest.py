import pytest

from callboard.bench import servers
from tests.cli.conftest import cli, start

__all__ = ["cli", "start"]


@pytest.fixture(autouse=True)
def brief_baseline(monkeypatch, tmp_path):
    """The baseline keeps two cores busy for as long as it lasts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(servers, "_BASELINE_SECONDS", 0.05)
