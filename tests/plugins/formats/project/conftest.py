import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def no_endpoint(monkeypatch):
    for name in ("BASE_URL", "API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path.resolve() / "work").mkdir()
    return folder


@pytest.fixture
def sample(work):
    """A project that uses every feature."""
    return shutil.copytree(Path(__file__).parent / "sample", work, dirs_exist_ok=True)
