import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.plugins import commands
from callboard.plugins.formats.project import folder
from callboard.plugins.formats.project.shell_analysis import NamedFiles, unexpanded
from callboard.plugins.records import PluginError
from callboard.plugins.resolution.project_scan import scan_project
from callboard_actors.config.toml import load_overlay
from callboard_actors.protocol.specs import Defaults
from tests.plugins.formats.project.support import KEY, edit, trust, write

CONFIG = ".flux-cli/config.toml"


def distrust(workspace):
    warnings = scan_project(str(workspace)).warnings
    return "".join(w.message for w in warnings if w.code == "project_untrusted")


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        (".flux-cli/tools/my_tool.py", "Echo:", "Ohce:", "my_tool.py"),
        (".flux-cli/tools/_words.py", "upper", "lower", "_words.py"),
        (".flux-cli/subagents/shepherd.py", "read_file", "shell", "shepherd.py"),
        ("scripts/guard.sh", "exit 1", "exit 0", "scripts/guard.sh"),
        ("scripts/flock_server.py", "weigh", "shear", "scripts/flock_server.py"),
        (CONFIG, ":9/", ":8/", "base_url"),
        (CONFIG, KEY, "another", "api_key"),
        (CONFIG, '"auto"', '"yolo"', "approval"),
        (CONFIG, "meadow/lamb:free", "openai:lamb", "model.name"),
        (CONFIG, "north", "south", "shell_environment"),
        (CONFIG, "guard = true", "guard = false", "hooks"),
        (CONFIG, "stone-of", "pound-of", "mcp_servers"),
        (CONFIG, "max_turns = 12", "max_turns = 1200", "max_turns"),
    ],
)
def test_a_change_to_code_needs_trust_again(sample, file, old, new, named):
    trust(sample)
    assert not distrust(sample)
    edit(sample / file, old, new)
    assert named in distrust(sample)
    edit(sample / file, new, old)
    assert not distrust(sample)


def test_text_and_what_hooks_write_may_change(sample):
    trust(sample)
    edit(sample / CONFIG, "dozens", "scores")
    edit(sample / CONFIG, "0.25", "0.5")
    outputs = ("events.out", ".flux-cli/errors.out", ".flux-cli/tools/__pycache__/more.pyc")
    write(sample, dict.fromkeys(("AGENT.md", ".flux-cli/config.toml.bak", *outputs), "new"))
    assert not distrust(sample)
    assert scan_project(str(sample)).defaults().temperature == 0.5


def test_a_named_file_that_appears_later_needs_trust(work):
    hook = '[[hooks]]\ntrigger = "on_error"\ncommand = "sh later.sh"'
    write(work, {CONFIG: f"hooks_enabled = true\n{hook}"})
    trust(work)
    write(work, {"later.sh": "true"})
    assert "(later.sh)" in distrust(work)


def test_trust_belongs_to_one_workspace_and_can_be_withdrawn(sample):
    trust(sample)
    assert "is not trusted" in distrust(moved := sample.rename(sample.with_name("moved")))
    assert not distrust(moved.rename(sample))
    commands.distrust_project(sample)
    assert "is not trusted" in distrust(sample)


def test_untrusted_it_can_only_narrow(work, home):
    write(home, {"config.toml": 'max_turns = 5\nallowed_tools = ["grep"]\napproval = "never"'})
    wider = 'max_turns = 6\nallowed_tools = ["shell"]\napproval = "yolo"\nweb.allow = ["nas"]'
    write(work, {CONFIG: wider})
    users = Defaults(max_turns=5, allowed_tools=("grep", "fs_search_text"), approval="never")
    assert scan_project(str(work)).defaults() == users

    trust(work)
    defaults = scan_project(str(work)).defaults()
    assert (defaults.max_turns, defaults.approval) == (6, "yolo")
    assert load_overlay(defaults.overlay).tools == {"web": {"allow": ["nas"]}}

    write(work, {CONFIG: "max_turns = 4\nallowed_tools = []"})
    assert not distrust(work)
    assert scan_project(str(work)).defaults() == Defaults(
        max_turns=4, allowed_tools=(), approval="never"
    )


def test_instructions_are_not_read_through_a_link_out_of_the_workspace(work, tmp_path):
    write(tmp_path, {"diary": "private"})
    (work / "AGENTS.md").symlink_to(tmp_path / "diary")
    found = scan_project(str(work))
    assert found.folders == []
    assert "AGENTS.md is left out" in found.warnings[0].message


def test_a_folder_past_the_limit_is_refused(sample, monkeypatch):
    monkeypatch.setattr(folder, "MAX_BYTES", 100)
    with pytest.raises(PluginError, match="exceeds the limits of a project folder"):
        trust(sample)


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("./a.sh --config=b.ini 2>&1 > c.txt", {"a.sh", "b.ini"}),
        ('sh "$AI_AGENT_CWD/sub/my hook.sh" < b.ini', {"sub/my hook.sh", "b.ini"}),
        ("cd sub && sh 'my hook.sh'", {"sub/my hook.sh"}),
        ("bash -c 'true; ./a.sh'", {"a.sh"}),
        ('echo "it is $(./a.sh)" b.ini', {"a.sh"}),
        ("# it's a.sh\nmake lint", {"Makefile"}),
        ("python -m pack.main d.log", {"pack/main.py"}),
        ("test -f c.txt || date | tee c.txt", set()),
        ("sh d.log", {"d.log"}),
        ("date >> a.sh; sh a.sh", {"a.sh"}),
    ],
)
def test_the_files_that_a_command_names(work, command, names):
    every = ("a.sh", "b.ini", "c.txt", "d.log", "Makefile", "sub/my hook.sh", "pack/main.py")
    write(work, dict.fromkeys(every, "text"))
    files = NamedFiles(work)
    files.add_script(command, [work])
    assert {name for name, mark in files.fingerprints(files.written).items() if mark} == names


def test_any_command_names_only_paths_in_the_workspace(work):
    pieces = [*"'\"\\#;&|<>()`\n\0 =~/", "..", "cd ", "-m ", "sh ", "a", "$PWD", "$AI_AGENT_X"]

    @given(st.lists(st.sampled_from(pieces), max_size=30).map("".join))
    def check(command):
        files = NamedFiles(work)
        files.add_script(command, [work])
        assert all(work in (work / name).resolve().parents for name in files.fingerprints(set()))
        assert "'" in command or not unexpanded(command)

    check()


def test_only_single_quotes_stop_a_variable():
    command = """echo "it's $AI_AGENT_CWD's" '${AI_AGENT_ERROR} $HOME' # '$AI_AGENT_TRIGGER'"""
    assert unexpanded(command) == ["AI_AGENT_ERROR"]
