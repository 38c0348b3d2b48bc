import os
import shutil
from urllib.parse import urlencode

import pytest

from tests.server.support import Server


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    home = {"CALLBOARD_HOME": str(folder / "home"), "CALLBOARD_TOKEN": ""}
    server = Server(folder, env=os.environ | home)
    yield server
    server.end()
    assert "Traceback" not in server.stderr()


@pytest.fixture
def server(shared_server):
    """One server for all the tests that leave it running, with its workspace as it began."""
    shared_server.set_replies("You said: {{user}}")
    for name in ("go", "stamps.txt"):
        (shared_server.folder / name).unlink(missing_ok=True)
    return shared_server


@pytest.fixture
def launch(tmp_path):
    """Starts servers of the test's own, which share a home and a workspace."""
    servers = []

    def launch(*arguments, **options):
        servers.append(Server(tmp_path, *arguments, **options))
        return servers[-1]

    yield launch
    for server in servers:
        server.end()
        assert "Traceback" not in server.stderr()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "Install chromium, or set CHROMIUM to the path of a browser like it."
    with sync_playwright() as playwright:
        # Playwright's own flags turn background networking, updates and sync off.
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def visit(browser):
    """Opens the board. It may not raise, break its own policy, or ask another host for anything."""
    faults = []

    def visit(server, **place):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(server.url) or faults.append(asked))
        page.goto(f"{server.url}/#{urlencode({'token': server.token} | place)}")
        return page

    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        yield visit
    assert not faults
