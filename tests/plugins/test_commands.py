"""`callboard plugin`, each command in a process of its own."""

import re

import pytest

from callboard.plugins.store import install
from tests.plugins.support import (
    CLIO,
    agent,
    callboard,
    fragment,
    git_repository,
    plugin,
    plugin_json,
    python,
    script,
    servers,
    skill,
    tools,
    write,
)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(id):
    (row,) = (row for row in plugin_json("list")["plugins"] if row["id"] == id)
    return row


@pytest.mark.real
def test_a_new_marketplace_from_its_repository_to_its_removal(tmp_path):
    assert plugin_json("new", "lab")["marketplace"] == "lab"
    checked = plugin_json("check", "lab")
    assert (checked["agents"], checked["errors"], checked["warnings"]) == (["assistant"], [], [])
    git_repository(tmp_path / "lab")
    assert plugin_json("install", (tmp_path / "lab").as_uri(), "--ref", "main")["needs_trust"]
    assert listed("words").items() >= {
        "version": "0.1.0",
        "marketplace": "lab",
        "trusted": False,
        "skills": ["shortening"],
        "servers": [],
    }.items()  # fmt: skip
    assert f"words: Python {CLIO}/tools/count.py" in callboard("plugin", "trust", "lab")

    before = plugin_json("resolve", "lab/assistant", "--remove", "memory")
    assert [(p["id"], p["source"]) for p in before["plugins"]] == [
        ("core", "agent"),
        ("words", "agent"),
    ]
    assert before["removed"] == [{"id": "memory", "because": "it was removed on request"}]
    assert (before["skills"], before["hooks"]) == (["shortening"], ["words.refuse_blank_text"])
    assert "count_words" in before["tools"]
    assert before["prompt"][0] == {
        "plugin": "core",
        "section": "identity",
        "text": "You are Assistant, a careful editor.",
    }

    plugin_json("save-agent", "mine", "--parent", "lab/assistant", "--remove", "memory")
    write(tmp_path / "lab/plugins/words", tools("added"))
    git_repository(tmp_path / "lab")
    assert plugin_json("update", "lab")["status"] == "held"
    assert plugin_json("resolve", "user/mine")["tools"] == before["tools"]
    assert plugin_json("trust", "lab")["changed"] == [f"plugins/words/{CLIO}/tools/added.py"]
    assert {*plugin_json("resolve", "user/mine")["tools"]} == {*before["tools"], "added"}
    assert {"lab/assistant", "user/mine"} < {a["ref"] for a in plugin_json("agents")["agents"]}

    plugin_json("uninstall", "lab")
    (error,) = plugin_json("resolve", "user/mine", status=2)["errors"]
    assert "lab/assistant" in error["message"]


def test_no_code_runs_before_trust_but_through_check_and_from(tmp_path):
    marks = tmp_path / "marks"
    marks.mkdir()

    def marking(name):
        return f"open({str(marks / name)!r}, 'w').close()\n"

    places = ["__init__", "plugin", "tools/t", "hooks/h", "subagents/s", "flows/f"]
    files = {f"{CLIO}/{place}.py": marking(place.replace("/", "-")) for place in places}
    files |= servers(m={"type": "stdio", "command": "touch", "args": [str(marks / "server")]})
    lab = tmp_path / "lab"
    plugin(lab, "p", files)
    plugin(lab, "built", {"requirements.txt": ".", "setup.py": marking("setup")})
    write(lab, {"agents/a.py": marking("agent")})
    model = script(tmp_path, "Done.")

    for arguments in (["install", "lab"], ["update", "lab"], ["list"], ["agents"], ["resolve"]):
        callboard("plugin", *arguments)
    callboard("run", "Go", "--model", model)
    for arguments in (
        ["plugin", "resolve", "lab/a"],
        ["plugin", "resolve", "--add", "p", "--add", "built"],
        ["plugin", "save-agent", "mine", "--add", "p"],
        ["run", "Go", "--model", model, "--add", "p"],
        ["tool", "list", "--add", "p"],
    ):
        assert "plugin_untrusted" in callboard(*arguments, status=2)
    assert not list(marks.iterdir())

    (lab / "plugins/built/requirements.txt").unlink()
    callboard("plugin", "resolve", "--from", "lab", "--add", "p")
    assert len(list(marks.iterdir())) == len(places) + 2
    assert not listed("p")["trusted"]
    for command in ("check", "resolve"):
        assert re.search(r"runs\s+its\s+code", callboard("plugin", command, "--help"))


def test_check_reports_every_problem_with_its_file(tmp_path):
    lab = tmp_path / "lab"
    plugin(lab, "a", {"skills/s/SKILL.md": "No name."} | servers(m={"type": "pigeon"}))
    plugin(lab, "b", python("tools", "import absent_package") | fragment("Long. " * 200))
    plugin(lab, "c", requires=["a@^2"])
    write(lab, {"plugins/d/plugin.json": "{"})
    agent(lab, "x", ["core", "nowhere"])
    report = plugin_json("check", "lab", status=2)
    assert {(error["code"], error["file"]) for error in report["errors"]} == {
        ("skill_invalid", "plugins/a/skills/s/SKILL.md"),
        ("mcp_server_invalid", "plugins/a/mcp.json"),
        ("dependency_missing", f"plugins/b/{CLIO}/tools/main.py"),
        ("plugin_version_mismatch", "plugins/c"),
        ("plugin_invalid", "plugins/d/plugin.json"),
        ("plugin_not_installed", "agents/x.py"),
    }
    assert [warning["code"] for warning in report["warnings"]] == ["fragment_budget"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["install", "absent"], "marketplace_not_found"),
        (["new", ".."], "folder_not_empty"),
        (["uninstall", "callboard"], "marketplace_not_installed"),
        (["trust", "absent"], "marketplace_not_installed"),
    ],
)
def test_a_mistake_gets_one_message(arguments, code):
    (error,) = plugin_json(*arguments, status=2)["errors"]
    assert error["code"] == code


def test_a_plugins_text_cannot_steer_the_terminal(tmp_path):
    files = fragment("Plain \x1b[2Jtext.") | skill("s")
    install.install(str(plugin(tmp_path, "p", files)))
    shown = callboard("plugin", "resolve", "--add", "p", "--prompt")
    assert "[domain, from p]\n  Plain \\x1b[2Jtext." in shown


def test_resolve_refuses_a_misspelled_model_but_needs_no_key():
    [error] = plugin_json("resolve", "--model", "opnai:m", status=2)["errors"]
    assert error["code"] == "model_invalid" and "openai:NAME" in error["message"]
    assert plugin_json("resolve", "--model", "openai:m")["checksum"]


def test_native_tools_and_subagents_may_be_declared_in_a_list(tmp_path):
    source = "ALL = [native_tool('web_fetch'), Subagent('one', 'Hi.')]\nONE = ALL[1]"
    plugin(tmp_path / "lab", "p", python("tools", source))
    agent(tmp_path / "lab", "a", ["core", "p"])
    resolved = plugin_json("resolve", "--from", "lab")
    assert ("web_fetch" in resolved["tools"], resolved["subagents"]) == (True, ["one"])
