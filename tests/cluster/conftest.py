import pytest

from tests.cluster.support import LocalCluster


@pytest.fixture
def lab(tmp_path, home):
    lab = LocalCluster(tmp_path)
    yield lab
    for command in lab.commands:
        command.kill()
        print(command.errors(), end="")
