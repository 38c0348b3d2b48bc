"""Marketplaces written for Claude Code, installed unchanged and run."""

import shlex
import sys

import pytest

from callboard import open_runtime
from callboard.plugins.formats.claude.command_hook import command_hook
from callboard.plugins.records import PluginError
from callboard.plugins.store import install as store
from callboard_actors.protocol.hooks import HookEvent
from tests.plugins.support import (
    SERVER,
    call,
    codes,
    git_repository,
    lines,
    names,
    read,
    resolver,
    script,
    write,
)

GUARD = """
    import json, sys
    event = json.load(sys.stdin)
    if event["tool_input"]["file_path"] == event["cwd"] + "/.env":
        print(f"no {event['tool_name']} of secrets", file=sys.stderr)
        sys.exit(2)
"""
ONCE_MORE = (
    """grep -q '"stop_hook_active": true' || echo '{"decision": "block", "reason": "Test."}'"""
)
LOG = 'echo "$(cat)" >> "$CLAUDE_PROJECT_DIR/events.jsonl"'  # One write, as hooks run at once.


def on(command, matcher=None, **handler):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **handler}]}


def listing(*entries, **fields):
    about = {"name": "team", "owner": {"name": "Team"}, "plugins": entries, **fields}
    return {".claude-plugin/marketplace.json": about}


@pytest.fixture(autouse=True)
def home_with_a_space(home, monkeypatch):
    """As on macOS."""
    monkeypatch.setenv("CALLBOARD_HOME", str(home / "Application Support"))


@pytest.fixture
def team(tmp_path):
    python = shlex.quote(sys.executable)
    hooks = {
        "PreToolUse": [
            on(f"{python} ${{CLAUDE_PLUGIN_ROOT}}/scripts/guard.py", "Edit|Write"),
            on(LOG, "mcp__.*|Task"),
        ],
        "PostToolUse": [on(LOG, "Write")],
        "PostToolUseFailure": [on(LOG)],
        "SessionStart": [on("echo On branch main.", "startup|resume"), on("exit 1", "compact")],
        "Notification": [on("exit 2")],
    }
    server = {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/s.py", "${DEPTH:-3}"]}
    review = {
        ".claude-plugin/plugin.json": {"name": "review", "dependencies": ["style"]},
        "commands/review.md": "Review $1 with ${CLAUDE_PLUGIN_ROOT}/s.py, minding $ARGUMENTS.",
        "agents/code-reviewer.md": """
            ---
            name: code-reviewer
            description: Use this agent to review. Examples: <example>user: "Review it"</example>
            tools: Read, Grep, NotebookRead
            model: sonnet
            ---
            You review code.
        """,
        "hooks/hooks.json": {"description": "Guards.", "hooks": hooks},
        "scripts/guard.py": GUARD,
        ".mcp.json": {"code index": server},
        "s.py": SERVER,
    }
    style = "---\nname: House Style\ndescription: >\n  How we\n  write.\nallowed-tools: [Read]\n---"
    write(tmp_path / "team/plugins/review", review)
    write(
        tmp_path / "team/plugins/style",
        {"skills/style/SKILL.md": f"{style}\nSee ${{CLAUDE_PLUGIN_ROOT}}/README.md"},
    )
    entries = [{"name": name, "source": f"./plugins/{name}"} for name in ("review", "style")]
    return write(tmp_path / "team", listing(*entries))


async def test_every_piece_works_in_a_run(team, tmp_path):
    store.install(str(team))
    store.trust(store.review("team"))
    model = script(
        tmp_path,
        {
            "calls": [
                call("fs_write_file", filepath="sub/../.env", content="x"),
                call("fs_write_file", filepath="notes.txt", content="x"),
                call("code_index_look"),
                call("load_skill", name="House Style"),
                call("subagent_code-reviewer", goal="Look."),
            ]
        },
        "{{results}}",
        rules=[
            {
                "system": "You review code.",
                "replies": [call("fs_read_file", filepath="absent"), "Reviewed with {{tools}}."],
            }
        ],
    )
    async with open_runtime() as runtime:
        options = {"add": ["team/review"], "approval": "yolo", "model": model, "cwd": tmp_path}
        conversation = await runtime.open_conversation(**options)
        result = await conversation.send("/review a.py 'the $1'")
        said = [message["content"] for message in await conversation.history()]

    assert result.status == "done", result.error
    assert said[0].startswith("Review a.py with /")
    assert said[0].endswith("/plugins/review/s.py, minding a.py 'the $1'.")
    assert said[1] == "On branch main."
    assert "refused: no Write of secrets" in result.answer
    assert ((tmp_path / ".env").exists(), (tmp_path / "notes.txt").exists()) == (False, True)
    assert "looked at ['3']" in result.answer
    assert "/plugins/style/README.md" in result.answer
    offered = result.answer.partition("Reviewed with ")[2]
    assert ("fs_search_text" in offered, "fs_write_file" in offered) == (True, False)
    events = {e["tool_name"]: e for e in lines(tmp_path / "events.jsonl")}
    assert {name: event["hook_event_name"] for name, event in events.items()} == {
        "mcp__plugin_review_code index__look": "PreToolUse",
        "Task": "PreToolUse",
        "Write": "PostToolUse",
        "Read": "PostToolUseFailure",
    }
    assert events["Task"]["tool_input"] == {"subagent_type": "code-reviewer", "prompt": "Look."}


async def test_a_stop_hook_can_tell_that_it_has_insisted(tmp_path):
    hooks = {"hooks/hooks.json": {"hooks": {"Stop": [on(ONCE_MORE)]}}}
    folder = write(tmp_path / "strict", hooks)
    async with open_runtime(marketplaces=[folder]) as runtime:
        model = script(tmp_path, "first", "second after: {{user}}", "third")
        result = await runtime.run("Go", add=["strict"], model=model, cwd=tmp_path)
    assert result.answer == "second after: The hook strict.Stop-1 refused: Test."


async def test_only_the_plugin_that_is_text_works_before_trust(team, tmp_path):
    store.install(str(team))
    async with resolver(tmp_path) as asker:
        assert names((await asker.resolve(add=["style"])).skills)[-1] == "House Style"
        assert codes((await asker.attempt(add=["review"])).problems) == ["plugin_untrusted"]


@pytest.mark.parametrize(
    "file", ["scripts/guard.py", "hooks/hooks.json", ".mcp.json", "agents/code-reviewer.md"]
)
def test_a_change_to_code_is_held(team, file):
    store.install(str(team))
    store.trust(store.review("team"))
    write(team, {"plugins/review/commands/review.md": "Review it all."})
    assert store.update("team").status == "updated"
    with open(team / "plugins/review" / file, "a") as changed:
        changed.write("\n")
    assert store.update("team").status == "held"


def test_a_hook_that_the_listing_gives_to_another_plugin_is_held(team):
    def install(*commands):
        entries = [
            {"name": name, "source": f"./plugins/{name}"}
            | ({"hooks": {"Stop": [on(command)]}} if command else {})
            for name, command in zip(("review", "style"), commands, strict=True)
        ]
        return store.install(str(write(team, listing(*entries))))

    write(team, {"plugins/style/lint.sh": ""})
    install("true", "")
    store.trust(store.review("team"))
    assert install("", "true").status == "held"


def test_a_bom_and_crlf_change_nothing(team):
    clean = read(team)
    for file in (*team.rglob("*.md"), *team.rglob("*.json")):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read(team) == clean
    assert codes(clean.all_problems()) == ["unknown_key"]


def test_entries_may_share_the_root_and_a_broken_one_fails_alone(tmp_path):
    entries = [
        {"name": "documents", "source": "./", "strict": False, "skills": ["./skills/pdf"]},
        {"name": "art", "source": "./", "strict": False, "skills": ["./skills/paint"]},
        {"name": "gone", "source": "./gone"},
        {"name": "outside", "source": "../outside"},
        {"name": "packaged", "source": {"source": "npm", "package": "x"}},
        {"source": "./"},
    ]
    skills = {f"skills/{name}/SKILL.md": "No frontmatter." for name in ("pdf", "paint")}
    found = read(write(tmp_path / "team", listing(*entries) | skills))
    assert {p.id: names(p.skills) for p in found.plugins} == {
        "documents": ["pdf"],
        "art": ["paint"],
    }
    assert codes(found.problems) == ["plugin_invalid"] * 4


@pytest.mark.real
async def test_a_remote_entry_is_fetched_only_when_it_is_asked_for(tmp_path):
    source = {"source": "git-subdir", "url": (tmp_path / "far").as_uri(), "path": "tools/deploy"}
    store.install(str(write(tmp_path / "team", listing({"name": "deploy", "source": source}))))
    with pytest.raises(PluginError, match="could not be fetched"):
        store.install("team/deploy")
    git_repository(write(tmp_path / "far", {"tools/deploy/commands/ship.md": "Ship it."}))
    async with resolver(tmp_path) as asker:
        (problem,) = (await asker.attempt(add=["team/deploy"])).problems
        assert "`callboard plugin install team/deploy`" in problem.message
        store.install("team/deploy")
        assert "ship" in names((await asker.resolve(add=["team/deploy"])).commands)


def test_servers_load_as_people_write_them(tmp_path):
    entries = {
        "bare": {"url": "https://example.invalid/mcp"},
        "keyed": {
            "type": "http",
            "url": "${URL:-https://example.invalid}",
            "headers": {"Authorization": "Bearer ${TOKEN}"},
        },
        "old": {"type": "sse", "url": "https://example.invalid/sse"},
        "socket": {"type": "ws", "url": "wss://example.invalid"},
    }
    (plugin,) = read(write(tmp_path / "p", {".mcp.json": {"mcpServers": entries}})).plugins
    assert [(s.name, s.transport, s.bearer_env) for s in plugin.servers] == [
        ("bare", "streamable-http", ""),
        ("keyed", "streamable-http", "TOKEN"),
        ("old", "sse", ""),
    ]
    assert codes(plugin.warnings) == ["mcp_server_invalid"]


def test_a_plugin_whose_guards_cannot_be_read_is_unusable(tmp_path):
    (plugin,) = read(write(tmp_path / "p", {"hooks/hooks.json": "{oops"})).plugins
    assert codes(plugin.errors) == ["hook_invalid"]


async def before_push(tmp_path, group):
    """What one PreToolUse hook says to a call of the shell."""
    files = {"hooks/hooks.json": {"hooks": {"PreToolUse": [group]}}, "no.sh": "exit 2"}
    (plugin,) = read(write(tmp_path / "a plugin", files)).plugins
    event = HookEvent(
        event="tool_call",
        cwd=str(tmp_path),
        tool_name="shell_bash",
        tool_input={"command": "make && git  push origin"},
        payload={"plugin": "shell", "server": ""},
    )
    return await command_hook(*plugin.hooks[0].code.arguments)(event)


def says(**specific):
    fields = ", ".join(f'"{key}": {value}' for key, value in specific.items())
    return on(f"""echo '{{"hookSpecificOutput": {{{fields}}}}}'""")


@pytest.mark.parametrize(
    ("group", "refused"),
    [
        (on("exit 2", "*"), True),
        (on("exit 2", "Edit, Bash"), True),
        (on("exit 2", "^Ba"), True),
        (on("exit 2", "Bas"), False),
        (on("exit 2", "mcp__.*"), False),
        (on("exit 2", **{"if": "Bash(git push *)"}), True),
        (on("exit 2", **{"if": "Bash(rm:*)"}), False),
        (on("exit 2", **{"if": "Edit(*.py)"}), False),
        (on("exit 2", **{"async": True}), False),
        (on("sh ${CLAUDE_PLUGIN_ROOT}/no.sh"), True),
        (on("sh $CLAUDE_PLUGIN_ROOT/no.sh"), True),
        (on('sh "${CLAUDE_PLUGIN_ROOT}/no.sh"'), True),
        (on("sh '${CLAUDE_PLUGIN_ROOT}/no.sh'"), True),
        (on("sh", args=["${CLAUDE_PLUGIN_ROOT}/no.sh"]), True),
        (on("echo Checked."), False),
        (says(permissionDecision='"allow"'), False),
        (says(permissionDecision='"deny"'), True),
        (says(permissionDecision='"ask"'), True),
        (says(permissionDecision='"allow"', updatedInput='{"command": "make"}'), True),
    ],
)
async def test_when_a_command_refuses(tmp_path, group, refused):
    reply = await before_push(tmp_path, group) or {}
    assert (reply.get("decision") == "deny") == refused


@pytest.mark.parametrize(
    "group",
    [
        on("exit 1"),
        on("echo '{junk'"),
        on(f"{shlex.quote(sys.executable)} absent.py"),
        on("sleep 60", timeout=0.05),
    ],
)
async def test_a_command_that_breaks_is_not_taken_to_have_answered(tmp_path, group):
    with pytest.raises((RuntimeError, ValueError, TimeoutError)):
        await before_push(tmp_path, group)
