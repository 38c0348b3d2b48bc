import re

from callboard.server.api import ROUTES
from tests.manual import blocks, read

PAGE = "docs/server.md"


def test_the_example_client(server, monkeypatch, capsys):
    monkeypatch.setenv("CALLBOARD_TOKEN", server.token)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (source,) = blocks(PAGE, "python")
    exec(source.replace("http://127.0.0.1:7420", server.url), {})
    assert capsys.readouterr().out == "done You said: List the files here\n"


def test_every_endpoint_is_listed():
    listed = set(re.findall(r"`(GET|POST) (/\S+?)`", read(PAGE)))
    assert {(each.method, each.path[3:].replace("{id}", "ID")) for each in ROUTES} <= listed
