import re
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import callboard
from callboard.client.options import ResolutionError
from callboard.plugins.formats.project.config import (
    HookTable,
    ModelTable,
    ProjectConfig,
    ServerTable,
    read_config,
)
from callboard.plugins.formats.project.shell_hook import MAX_VARIABLE, variables
from callboard.plugins.records import PluginError
from callboard.plugins.resolution.project_scan import scan_project
from callboard_actors.models.config import ModelConfigError
from callboard_actors.models.config import read_config as model_config
from callboard_actors.models.names import choose_model, endpoint_of
from tests import manual
from tests.plugins.formats.project.support import call, edit, script, trust, warnings_of, write
from tests.support import all_dead

CONFIG = ".callboard/config.toml"


def tool_file(name, says):
    return (
        "from tools.base import ToolResult, Tools\n"
        "class Tool(Tools):\n"
        f"    name = {name!r}\n"
        f"    async def execute(self, invocation): return ToolResult.success_result({says!r})\n"
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("max_turn = 3", "'max_turn' is ignored. The nearest known key is 'max_turns'"),
        ("Hooks-Enabled = true", "nearest known key is 'hooks_enabled'"),
        ("temperature = 1", "nearest known key is 'model.temperature'"),
        ("[model]\nnmae = 'a'", "'model.nmae' is ignored. The nearest known key is 'name'"),
        ("[model]\ndebug = true", "It belongs at the top of the file"),
        ("[mcp_servers.a]\nurl = 'u'\ntool_timeout = 1", "'tool_timeout_sec'"),
        ("[[hooks]]\ntrigger = 'on_error'\ncommand = 'true'\ngaurd = true", "key is 'guard'"),
        ("[endpoints.a]", "only from your own config.toml"),
    ],
)
def test_an_unknown_key_gets_a_warning(work, text, said):
    write(work, {"config.toml": text})
    _, [warning] = read_config(work / "config.toml")
    assert said in warning.message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("approval = 'sometimes'", "approval: Input should be 'on-request'"),
        ("base_url = 'http://me:hunter2@host'", "base_url: write a complete URL"),
        ("api_key = ['hunter2']", "api_key: "),
        ("[[hooks]]\ntrigger = 'on_error'", "hooks.0: give it either `command` or `script`"),
        ("[mcp_servers.a]", "mcp_servers.a: give it either `command` or `url`"),
        ("api_key = hunter2", "cannot be read as TOML"),
    ],
)
def test_a_wrong_value_is_named_but_not_shown(work, text, said):
    write(work, {CONFIG: text})
    with pytest.raises(PluginError) as caught:
        scan_project(str(work))
    assert all(part in str(caught.value) for part in (CONFIG, said))
    assert "hunter2" not in str(caught.value)
    assert scan_project(str(work), removed=("project",)).warnings == []


def test_a_file_from_windows_reads_the_same(sample):
    file = sample / ".flux-cli/config.toml"
    clean = read_config(file)
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_config(file) == clean


def test_a_plain_name_means_a_model_at_the_base_url(work, home, monkeypatch):
    def endpoint():
        name = choose_model(
            default=(found := scan_project(str(work)).defaults()).model, at=found.endpoint
        )
        return endpoint_of(name, model_config())

    write(home, {"config.toml": 'model.name = "qwen3:8b"'})
    with pytest.raises(ModelConfigError, match="BASE_URL"):
        endpoint()
    monkeypatch.setenv("BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("API_KEY", "first")
    assert choose_model() == "default:qwen3:8b"
    assert (endpoint().base_url, endpoint().api_key()) == ("http://127.0.0.1:1/v1", "first")

    write(work, {CONFIG: 'base_url = "http://127.0.0.1:2/v1"\napi_key = "second"'})
    assert (endpoint().base_url, endpoint().api_key()) == ("http://127.0.0.1:1/v1", "first")
    trust(work)
    began_with = endpoint()
    assert (began_with.base_url, began_with.api_key()) == ("http://127.0.0.1:2/v1", "second")
    edit(work / CONFIG, ":2/", ":3/")
    with pytest.raises(ModelConfigError, match="base_url changed"):
        began_with.api_key()


async def test_the_users_folder_needs_no_trust_and_the_projects_hides_it(work, home, tmp_path):
    own = {".flux-cli/tools/a.py": tool_file("a", "user a"), "config.toml": "max_turns = 1"}
    write(home, own | {".flux-cli/tools/b.py": tool_file("b", "user b")})
    write(work, {".callboard/tools/b.py": tool_file("b", "project b")})
    write(work, {".callboard/tools/broken.py": "import tools.base\n1 / 0"})
    trust(work)
    model = script(tmp_path, {"calls": [call("a"), call("b")]}, "{{results}}")
    async with callboard.open_runtime() as runtime:
        assert "limit of 1 turns" in (await runtime.run("Go", cwd=work, model=model)).error
        task = await runtime.start("Go", cwd=work, model=model, limits={"turns": 2})
        assert re.findall(r"\w+ [ab]", (await task.wait()).answer) == ["user a", "project b"]
        [warning] = await warnings_of(task)
        assert ".callboard/tools/broken.py: line 2 raised ZeroDivisionError" in warning

        write(work, {CONFIG: "["})
        with pytest.raises(ResolutionError, match="TOML"):
            await runtime.run("Go", cwd=work, model=model)
        without = {"remove": "project", "limits": {"turns": 2}}
        assert "user b" in (await runtime.run("Go", cwd=work, model=model, **without)).answer


async def test_the_context_window_reaches_the_agent(work, tmp_path):
    write(work, {CONFIG: "model.context_window = 4000"})
    model = script(tmp_path, "word " * 1500)
    async with callboard.open_runtime() as runtime:

        async def is_summarised(cwd):
            conversation = await runtime.open_conversation(cwd=cwd, model=model)
            return max([(await conversation.send("Go")).usage.calls for _ in range(4)]) > 1

        assert await is_summarised(work)
        assert not await is_summarised(tmp_path)


async def test_hooks_that_fail_or_hang_only_warn_unless_they_guard(work, tmp_path):
    hooks = [
        "name = 'fails'\ncommand = 'cat > event.out; echo oops; exit 3'",
        "name = 'hangs'\ncommand = 'sleep 600 & echo $! >> pids.out; wait'\ntimeout_sec = 1",
    ]
    text = "".join(f"\n[[hooks]]\ntrigger = 'before_agent'\n{hook}" for hook in hooks)
    write(work, {CONFIG: f"hooks_enabled = true{text}", "pids.out": ""})
    trust(work)
    message, model = "long " * 100_000, script(tmp_path, "done")
    async with callboard.open_runtime() as runtime:
        task = await runtime.start(message, cwd=work, model=model)
        assert (await task.wait()).answer == "done"
        fails, hangs = await warnings_of(task)
        assert fails.endswith("status 3: oops")
        assert "stopped after 1 s" in hangs
        assert message in (work / "event.out").read_text()
        await all_dead(*map(int, (work / "pids.out").read_text().split()))

        edit(work / CONFIG, "timeout_sec = 1", "timeout_sec = 0.1\nguard = true")
        trust(work)
        assert (await runtime.run("Go", cwd=work, model=model)).reason == "refused"


@given(st.text(), st.integers(1, 2 * MAX_VARIABLE))
def test_any_value_fits_in_an_environment(text, times):
    [value] = variables({"error": text[:4] * times}).values()
    assert len(value.encode()) <= MAX_VARIABLE
    assert (text[:4].replace("\0", "") * times).startswith(value)


def test_a_folder_with_no_project_has_no_reader_imported(work):
    code = (
        "import re, sys, callboard\n"
        f"assert callboard.run_sync('Go', model={script(work, 'done')!r}).answer == 'done'\n"
        "print(*sorted(n for n in sys.modules if re.match('callboard.*project(?!ions)', n)))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=work, capture_output=True, check=True)
    assert done.stdout.split() == [b"callboard.plugins.resolution.project_discovery"]


async def test_the_manual(work, tmp_path):
    page = "docs/projects.md"
    for key in (
        key
        for cls in (ProjectConfig, ModelTable, ServerTable, HookTable)
        for key in cls.model_fields
    ):
        assert re.search(rf"[`.\[]{key}[`.\]]", manual.read(page))
    [config] = manual.blocks(page, "toml")
    files = [text.removeprefix("# ").split("\n", 1) for text in manual.blocks(page, "python")]
    write(work, {CONFIG: config, "a.txt": "one two three", **dict(files)})
    assert tomllib.loads(config)["hooks"]
    trust(work)
    calls = [call("word_count", path="a.txt"), call("shell_bash", command="git push")]
    model = script(tmp_path, {"calls": calls}, "{{results}} {{tools}}")
    async with callboard.open_runtime() as runtime:
        task = await runtime.start("Go", cwd=work, model=model)
        answer = (await task.wait()).answer
        assert await warnings_of(task) == []
    assert all(part in answer for part in ("3 words", "Push by hand", "subagent_proofreader"))
