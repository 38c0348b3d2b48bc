import ssl

import pytest
import trustme

from callboard_actors.core import open_system
from callboard_actors.models.http.transport import _ssl_context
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


@pytest.fixture
def proxies(monkeypatch):
    """The `monkeypatch` of an environment that names no proxy."""
    for name in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name}_proxy".upper(), raising=False)
    return monkeypatch


@pytest.fixture
def certified(monkeypatch, tmp_path):
    """A function that returns a server's TLS context for a host, from a trusted authority."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def certified(host):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(host).configure_cert(context)
        return context

    _ssl_context.cache_clear()
    yield certified
    _ssl_context.cache_clear()
