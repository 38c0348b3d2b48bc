"""What Agent Plugins 1.0.0 requires of a client. Each test's name starts with its section."""

import json
import os
import sys

import pytest

from callboard.plugins.formats.manifest import SCHEMA
from callboard.plugins.store import install
from tests.plugins.support import (
    CLIO,
    MCP_SCHEMA,
    SERVER,
    codes,
    fragment,
    manifest,
    names,
    read,
    resolver,
    servers,
    skill,
    write,
)

GOOD = {"type": "stdio", "command": "good"}
REMOTE = {"type": "streamable-http", "url": "https://example.invalid/mcp"}


@pytest.fixture
def root(tmp_path):
    files = {"plugin.json": manifest("demo")} | skill("one") | servers(good=GOOD)
    return write(tmp_path.resolve() / "demo", files)


def only(root):
    (plugin,) = read(root).plugins
    return plugin


def move_outside(root, name):
    outside = root.parent / "outside"
    (root / name).rename(outside)
    (root / name).symlink_to(outside)


def test_4_1_a_plugin_loads_from_a_folder_whatever_that_is_called(root):
    plugin = only(root.rename(root.with_name("Other Name")))
    assert (plugin.id, names(plugin.skills), names(plugin.servers)) == ("demo", ["one"], ["good"])
    assert plugin.warnings == ()


def test_4_1_a_plugin_needs_a_manifest(tmp_path):
    marketplace = read(write(tmp_path, {f"plugins/a/{k}": v for k, v in skill("one").items()}))
    assert (marketplace.plugins, codes(marketplace.problems)) == ((), ["plugin_invalid"])


def test_4_1_a_lone_plugin_without_one_does_not_pass_for_claude_codes(tmp_path):
    found = read(write(tmp_path, skill("s") | servers()))
    assert (found.plugins, codes(found.problems)) == ((), ["plugin_invalid"])


def test_4_1_a_manifest_outside_the_root_rejects_the_plugin(root):
    move_outside(root, "plugin.json")
    assert (read(root).plugins, codes(read(root).problems)) == ((), ["plugin_invalid"])


@pytest.mark.parametrize(
    ("name", "skills", "served"),
    [
        ("skills", [], ["good"]),
        ("skills/one", [], ["good"]),
        ("skills/one/SKILL.md", [], ["good"]),
        ("mcp.json", ["one"], []),
    ],
)
def test_4_1_a_component_outside_the_root_fails_alone_and_is_not_copied(root, name, skills, served):
    move_outside(root, name)
    for plugin in (only(root), *install.install(str(root)).marketplace.plugins):
        assert (names(plugin.skills), names(plugin.servers)) == (skills, served)
        assert len(plugin.warnings) == 1


def test_4_1_a_link_to_a_neighbouring_plugin_is_outside_too(tmp_path):
    write(tmp_path / "plugins/a", {"plugin.json": manifest("a")} | skill("one"))
    write(tmp_path / "plugins/b", {"plugin.json": manifest("b")})
    (tmp_path / "plugins/b/skills").symlink_to("../a/skills")
    a, b = install.install(str(tmp_path)).marketplace.plugins
    assert (names(a.skills), names(b.skills), codes(b.warnings)) == (["one"], [], ["skill_invalid"])


def test_4_1_a_link_within_the_root_is_followed(root):
    (root / "skills").rename(root / "shared")
    (root / "skills").symlink_to(root / "shared")
    assert names(install.install(str(root)).marketplace.plugins[0].skills) == ["one"]


def test_4_1_arguments_and_variables_are_not_paths(root):
    write(root, servers(s=GOOD | {"args": ["../../x"], "env": {"A": "../y"}}))
    (server,) = only(root).servers
    assert (server.args, server.env["A"]) == (("../../x",), "../y")


def test_5_1_no_other_manifest_overrides_the_root_one(root):
    write(root, {".claude-plugin/plugin.json": {"name": "other", "version": "9.0.0"}})
    assert (only(root).id, only(root).version) == ("demo", "1.0.0")


def test_5_2_unknown_fields_are_reported_and_mean_nothing(root):
    write(root, {"plugin.json": manifest("demo") | {"skills": "./x", "mcpServers": {"s": GOOD}}})
    plugin = only(root)
    assert (names(plugin.skills), names(plugin.servers)) == (["one"], ["good"])
    assert codes(plugin.warnings) == ["unknown_key", "unknown_key"]


@pytest.mark.parametrize(
    "content",
    [
        "{",
        "[]",
        pytest.param("[" * 100_000, id="deep"),
        {"name": "demo"},
        {"$schema": SCHEMA.replace("1.0.0", "2.0.0"), "name": "demo"},
        {"$schema": SCHEMA},
        *(manifest(name) for name in ("", "My-Plugin", "-a", "a-", "a--b", "a..b", "a_b", "a\n")),
        manifest("a" * 65),
        manifest(7),
        manifest("demo", version=1),
        manifest("demo", version=None),
        manifest("demo") | {"keywords": "one"},
        manifest("demo") | {"keywords": [1]},
        manifest("demo") | {"author": "Someone"},
        manifest("demo") | {"author": {"name": "Someone", "phone": "1"}},
        manifest("demo") | {"license": {}},
    ],
)
def test_5_any_other_violation_rejects_the_plugin(root, content):
    marketplace = read(write(root, {"plugin.json": content}))
    (problem,) = marketplace.problems
    assert (marketplace.plugins, problem.code, problem.file) == (
        (),
        "plugin_invalid",
        "plugin.json",
    )


def test_5_4_metadata_is_judged_by_type_alone(root):
    loose = {"homepage": "?", "repository": "?", "license": "mine", "author": {"email": "no"}}
    write(root, {"plugin.json": manifest("demo", version="Tuesday") | loose})
    assert (only(root).version, only(root).warnings) == ("Tuesday", ())


@pytest.mark.parametrize("name", ["my-plugin", "acme.tools", "lint3r", "a", "a" * 64])
def test_5_5_valid_names_load(root, name):
    assert only(write(root, {"plugin.json": manifest(name)})).id == name


def test_6_1_components_are_found_at_their_fixed_places_only(root):
    write(root, {".mcp.json": servers(other=GOOD)["mcp.json"]})
    write(root / "more", skill("two"))
    assert (names(only(root).skills), names(only(root).servers)) == (["one"], ["good"])


def test_6_2_missing_places_are_no_error(tmp_path):
    assert only(write(tmp_path, {"plugin.json": manifest("demo")})).warnings == ()


def test_6_2_a_place_of_the_wrong_kind_costs_only_its_own_type(tmp_path):
    a = only(write(tmp_path / "a", {"plugin.json": manifest("a"), "skills": ""} | servers(s=GOOD)))
    b = only(write(tmp_path / "b", {"plugin.json": manifest("b"), "mcp.json/x": ""} | skill("s")))
    assert (names(a.servers), codes(a.warnings)) == (["s"], ["skill_invalid"])
    assert (names(b.skills), codes(b.warnings)) == (["s"], ["mcp_server_invalid"])


def test_7_1_only_immediate_children_with_exactly_that_file_are_skills(root):
    text = "---\nname: two\ndescription: Two.\n---\n"
    write(root, {"skills/group/two/SKILL.md": text, "skills/two/skill.md": text, "skills/x.md": ""})
    assert (names(only(root).skills), only(root).warnings) == (["one"], ())


@pytest.mark.parametrize(
    ("folder", "frontmatter"),
    [
        ("bad", ""),
        ("bad", "name: bad"),
        ("bad", "description: No name."),
        ("bad", "name: other\ndescription: x"),
        ("Bad", "name: Bad\ndescription: x"),
        ("b--d", "name: b--d\ndescription: x"),
        ("b" * 65, f"name: {'b' * 65}\ndescription: x"),
        ("bad", "name: bad\ndescription: a: b"),
        ("bad", "name: bad\ndescription: [a]"),
        pytest.param("bad", f"name: bad\ndescription: {'x' * 1025}", id="long"),
        pytest.param("bad", f"name: bad\ndescription: x\ncompatibility: {'x' * 501}", id="needs"),
        pytest.param("bad", f"name: bad\ndescription: x\nmetadata: {'[' * 2000}", id="deep"),
    ],
)
def test_7_1_an_invalid_skill_is_skipped_and_reported(root, folder, frontmatter):
    plugin = only(write(root, {f"skills/{folder}/SKILL.md": f"---\n{frontmatter}\n---\nBody"}))
    assert (names(plugin.skills), names(plugin.servers)) == (["one"], ["good"])
    assert [(w.code, w.file) for w in plugin.warnings] == [
        ("skill_invalid", f"skills/{folder}/SKILL.md")
    ]


def test_7_1_skills_as_people_write_them_load(root):
    text = """
        ---
        name: 404
        description: >
          Two
          lines.
        version: 2024-13-45
        metadata: {count: 3, tags: [a]}
        allowed-tools: [Read, Grep]
        ---
    """
    plugin = only(write(root, {"skills/404/SKILL.md": text}))
    assert (plugin.skills[0].description, plugin.warnings) == ("Two lines.", ())


@pytest.mark.parametrize(
    "content",
    [
        "{",
        {"mcpServers": {"good": GOOD}},
        {"$schema": MCP_SCHEMA.replace("1.0.0", "1.1.0"), "mcpServers": {"good": GOOD}},
        {"$schema": MCP_SCHEMA},
        {"$schema": MCP_SCHEMA, "mcpServers": []},
        {"$schema": MCP_SCHEMA, "mcpServers": {"good": GOOD}, "more": 1},
    ],
)
def test_7_2_2_an_invalid_file_disables_only_the_servers(root, content):
    plugin = only(write(root, {"mcp.json": content}))
    assert (names(plugin.skills), plugin.servers) == (["one"], ())
    assert codes(plugin.warnings) == ["mcp_server_invalid"]


def test_7_2_1_no_servers_is_valid(root):
    assert only(write(root, servers())).warnings == ()


@pytest.mark.parametrize(
    "entry",
    [
        "text",
        {"command": "x"},
        {"type": "http", "url": REMOTE["url"]},
        {"type": "stdio"},
        GOOD | {"unknown": 1},
        GOOD | {"url": REMOTE["url"]},
        GOOD | {"args": [1]},
        GOOD | {"env": {"A": 1}},
        GOOD | {"env": {"PLUGIN_ROOT": "x"}},
        GOOD | {"env": {"PLUGIN_DATA": "x"}},
        *(GOOD | {"command": c} for c in ("", "a b", "/bin/x", "../x", "bin/x", "./../x", "./out")),
        GOOD | {"command": "${PLUGIN_ROOT}/x"},
        *(GOOD | {"cwd": c} for c in ("data", "/", "./..", "./out", "${PLUGIN_ROOT}x")),
        *(GOOD | {"cwd": c} for c in ("${PLUGIN_ROOT}/..", "${PLUGIN_DATA}/../other")),
        REMOTE | {"command": "x"},
        *(REMOTE | {"url": u} for u in ("/mcp", "ftp://localhost", "http://example.invalid")),
        *(
            REMOTE | {"url": u}
            for u in ("https://u:p@a.invalid", "https://a.invalid/#", "https://[")
        ),
        REMOTE | {"url": "http://localhost.invalid"},
        *(REMOTE | {"headers": h} for h in ({"A b": "x"}, {"A": "x\r\nB: y"}, {"A": "", "a": ""})),
    ],
    ids=json.dumps,
)
def test_7_2_2_an_invalid_server_is_skipped_and_reported(root, entry):
    (root / "out").symlink_to(root.parent)
    plugin = only(write(root, servers(bad=entry, good=GOOD)))
    assert (names(plugin.servers), codes(plugin.warnings)) == (["good"], ["mcp_server_invalid"])


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
@pytest.mark.parametrize("host", ["localhost", "127.0.0.2:80", "[::1]"])
def test_7_2_1_a_remote_server_keeps_its_transport_and_its_literal_text(root, transport, host):
    url, headers = f"http://{host}/${{PLUGIN_ROOT}}", {"X-Place": "${PLUGIN_ROOT} ${HOME}"}
    write(root, servers(s={"type": transport, "url": url, "headers": headers}))
    (server,) = only(root).servers
    assert (server.transport, server.url, server.headers) == (transport, url, headers)


def test_7_2_1_a_command_is_bare_or_in_the_plugin_and_is_not_expanded(root):
    write(root, servers(a=GOOD, b=GOOD | {"command": "./my bin/${PLUGIN_DATA}", "cwd": "./data"}))
    a, b = only(root).servers
    assert (a.command, a.cwd) == ("good", str(root))
    assert (b.command, b.cwd) == (f"{root}/my bin/${{PLUGIN_DATA}}", f"{root}/data")


def test_8_other_clients_extensions_are_not_looked_at(root):
    write(root, {"plugin.json": manifest("demo") | {"extensions": {"com.example": 7}}})
    write(root, {"com.example/hooks/x.json": "{", "commands/x.md": "Not portable."})
    assert (only(root).warnings, only(root).commands) == ((), ())


def test_8_1_extensions_that_are_no_object_are_reported_and_ignored(root):
    plugin = only(write(root, {"plugin.json": manifest("demo") | {"extensions": []}}))
    assert (names(plugin.skills), codes(plugin.warnings)) == (["one"], ["unknown_key"])


def test_8_2_our_extension_is_in_the_folder_of_its_name(root):
    plugin = only(write(root, fragment("Hello.") | {f"{CLIO}/connections/a.json": "{}"}))
    assert ([f.text for f in plugin.fragments], codes(plugin.warnings)) == (
        ["Hello."],
        ["unknown_key"],
    )


def test_9_2_two_placeholders_are_expanded_once_and_nothing_else_is(root):
    root = root.rename(root.with_name("${PLUGIN_DATA}"))
    entry = GOOD | {"args": ["${PLUGIN_ROOT}:${PLUGIN_ROOT}", "$PLUGIN_ROOT ${HOME}"]}
    (server,) = only(write(root, servers(s=entry | {"env": {"${PLUGIN_ROOT}": "x"}}))).servers
    assert server.args == (f"{root}:{root}", "$PLUGIN_ROOT ${HOME}")
    assert server.env["${PLUGIN_ROOT}"] == "x"


async def test_9_1_a_server_gets_its_folders_and_its_data_outlives_an_update(root, monkeypatch):
    monkeypatch.setenv("SEEN", "inherited")
    entry = {"type": "stdio", "command": "./serve", "args": ["a b"], "cwd": "${PLUGIN_DATA}/work"}
    write(root, {"serve": f"#!{sys.executable}\n{SERVER}"})
    write(root, servers(s=entry | {"env": {"SEEN": "${PLUGIN_ROOT}/x"}}))
    (root / "serve").chmod(0o755)
    seen = []
    async with resolver(root.parent) as asker:
        for version in ("1.0.0", "2.0.0"):
            install.install(str(write(root, {"plugin.json": manifest("demo", version)})))
            install.trust(install.review("demo"))
            tools = (await asker.resolve(add=["demo"])).tools
            seen += [json.loads(tool.description) for tool in tools if tool.name == "s_look"]
    first, second = (report["env"] for report in seen)
    assert first["SEEN"] == first["PLUGIN_ROOT"] + "/x"
    assert os.path.isfile(first["PLUGIN_ROOT"] + "/serve")
    assert first["PLUGIN_ROOT"] != second["PLUGIN_ROOT"]
    assert first["PLUGIN_DATA"] == second["PLUGIN_DATA"]
    assert (seen[0]["cwd"], seen[0]["args"]) == (first["PLUGIN_DATA"] + "/work", ["a b"])
    assert os.access(first["PLUGIN_DATA"], os.W_OK)


async def test_11_3_a_server_that_cannot_start_costs_only_its_own_tools(root):
    working = {"type": "stdio", "command": "python3", "args": ["serve.py"]}
    write(root, {"serve.py": SERVER} | servers(bad=GOOD | {"command": "./absent"}, good=working))
    async with resolver(root.parent) as asker:
        resolution = await asker.resolve(root, add=["demo"])
    assert [tool.name for tool in resolution.tools if tool.server] == ["good_look"]
    assert names(resolution.skills) == ["one"]
    assert codes(resolution.warnings) == ["mcp_server_unavailable"]
    assert "is gone" not in resolution.warnings[0].message
