"""The example, the manual's examples, and the report in a browser."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import callboard
from tests.bench.known_server import MARKUP
from tests.bench.support import KNOWN
from tests.manual import blocks


@pytest.fixture
def examples(pytestconfig, monkeypatch):
    """A folder that has the examples, with the environment active."""
    for name in ("benchmark", "lab"):
        shutil.copytree(pytestconfig.rootpath / "examples" / name, f"examples/{name}")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", ["examples/benchmark/README.md", "docs/benchmarking.md"])
def test_the_commands(examples, cli, page):
    commands = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for command in commands:
        ended = cli(*shlex.split(command)[1:], "--duration", "0.01", "--json")
        assert ended.status == 0, ended.out
        assert all(level["ok"] and not level["first_errors"] for level in ended.json["levels"])


def test_the_script(examples):
    [source] = blocks("docs/benchmarking.md", "python")
    exec(source.replace("duration=2", "duration=0.01"), names := {})
    assert [row["concurrency"] for row in names["result"].rows] == [1, 8]
    assert all(row["p50_ms"] >= 10 for row in names["result"].rows)


@pytest.mark.real
def test_markup_stays_text_in_a_browser(tmp_path):
    from playwright.sync_api import sync_playwright

    mix = [{"tool": MARKUP}, {"tool": "quick"}]
    command = f"{KNOWN} '</code><script>alert(2)</script>'"
    callboard.run_bench(mcp=command, mix=mix, rate=[50, 100], duration=0.1, report="r.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        complaints = []
        page.on("console", complaints.append)
        page.on("dialog", complaints.append)
        page.goto((tmp_path / "r.html").as_uri())
        assert page.locator("img, script").count() == 0
        assert page.locator("svg").count() == 4
        assert "</code><script>alert(2)</script>" in page.inner_text("header")
        for place in ("h1", "td", ".warning"):
            assert page.locator(place, has_text="<img src=x onerror=alert(1)>").count()
        assert not complaints
