import pytest

from callboard_actors.core import open_system
from callboard_actors.mcp.client import McpClient


@pytest.fixture
async def system():
    async with open_system(nodes=0) as system:
        yield system


@pytest.fixture
def start(system, tmp_path):
    """Spawns a server's actor in this process, where the SDK is already imported."""

    async def start(spec):
        return await system.spawn(McpClient, spec, str(tmp_path), restart="permanent")

    return start
