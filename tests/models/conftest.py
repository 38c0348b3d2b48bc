import pytest

from callboard_actors.core import open_system
from callboard_actors.models.registry import ModelRegistry


@pytest.fixture
async def system():
    async with open_system() as system:
        yield system


@pytest.fixture
async def models(system):
    models = ModelRegistry(system)
    yield models
    await models.aclose()
