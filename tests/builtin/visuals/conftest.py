import pytest

from tests.builtin.conftest import runtime, script
from tests.builtin.visuals.support import MARKETPLACE
from tests.server.conftest import browser, expect, launch, visit

__all__ = ["browser", "expect", "launch", "runtime", "script", "visit"]


@pytest.fixture
def serve(launch):
    return lambda: launch("--from", MARKETPLACE, "--agent", "bench/optician")
