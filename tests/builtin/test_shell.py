import os
import re
import signal

import pytest
import trio

from callboard_actors.config.toml import SettingsError
from tests.builtin.support import call, module
from tests.support import alive, all_dead
from tests.tools.plugins import number_in

shell = module("shell", "tools/shell")
bash = shell.shell_bash
SLEEPER = "echo begun; sleep 600 & echo $! > pid; wait"


async def test_output_errors_status_and_folder(workspace):
    (workspace / "sub").mkdir()
    result = await bash(r"pwd; cat; printf 'bad\xff' >&2; exit 3", cwd="sub")
    assert result.text == f"{workspace}/sub\nbad\ufffd\n[Exit status 3.]"
    assert result.value["exit_code"] == 3
    assert (await bash("true")).text == "[Exit status 0.]"


async def test_a_background_child_does_not_hold_the_call(workspace):
    pid = int((await bash("sleep 600 & echo $!")).text)
    assert alive(pid)
    os.kill(pid, signal.SIGKILL)


async def test_a_timeout_kills_the_group_and_keeps_the_output(workspace, mock_clock):
    async def let_time_pass():
        await number_in(workspace / "pid")
        mock_clock.jump(600)

    mock_clock.rate = 1
    async with trio.open_nursery() as nursery:
        nursery.start_soon(let_time_pass)
        result = await bash(SLEEPER)
    assert re.fullmatch("The command timed out after 120 s.*\nbegun\n", result.error)
    await all_dead(await number_in(workspace / "pid"))


async def test_cancelling_a_task_kills_the_group(runtime, workspace, script):
    model = script(call("shell_bash", command=SLEEPER))
    task = await runtime.start("go", model=model, cwd=workspace, approval="auto")
    pid = await number_in(workspace / "pid")
    await task.cancel()
    await all_dead(pid)


async def test_a_command_that_prints_for_ever_is_stopped(workspace):
    error = (await bash("yes", max_output_bytes=100)).error
    assert error.startswith("The command was killed for printing over 32 MiB.")
    assert len(error) < 500


async def test_cut_output_is_readable_in_full_without_an_ask(runtime, workspace, script):
    text = (await bash("seq 100000", max_output_bytes=100)).text
    assert text.startswith("1\n2\n") and text.endswith("\n100000\n")
    file = re.search(r"\S+\.txt", text)[0]
    model = script(call("fs_read_file", filepath=file, offset=54321, limit=1))
    result = await runtime.run("go", model=model, cwd=workspace, approval="never")
    assert result.answer.startswith("54321\t54321\n")
    result = await runtime.run("go", model=model, cwd=workspace.parent, approval="never")
    assert "not allowed" in result.answer


@pytest.mark.parametrize(
    ("settings", "seen"),
    [
        ("", ",lab,"),
        ("ignore_default_excludes = true", "hidden,lab,"),
        ('exclude_patterns = ["lab_n*"]', ",,"),
        ('set_vars = {LAB_TOKEN = "given", LAB_SIZE = 4}', "given,lab,4"),
    ],
)
async def test_the_environment(workspace, home, monkeypatch, settings, seen):
    monkeypatch.setenv("LAB_TOKEN", "hidden")
    monkeypatch.setenv("LAB_NAME", "lab")
    (home / "config.toml").write_text(f"\ufeff[shell_environment]\r\n{settings}\r\n")
    assert (await bash('echo -n "$LAB_TOKEN,$LAB_NAME,$LAB_SIZE"')).text == seen


async def test_keys_under_other_names_are_withheld(workspace, home, monkeypatch):
    keys = ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS", "GPG_PASSPHRASE"]
    keys += ["ANTHROPIC_CUSTOM_HEADERS", "DB_PASSWD", "LAB_AUTH", "NAS_AUTH"]
    for name in (*keys, "BOOST_HEADERS"):
        monkeypatch.setenv(name, "marked")
    (home / "config.toml").write_text(
        'endpoints.lab.api_key_env = "LAB_AUTH"\nservers.lab.nas.bearer_env = "NAS_AUTH"'
    )
    assert (await bash("env | grep =marked")).text == "BOOST_HEADERS=marked\n"


@pytest.mark.parametrize(
    ("value", "inherited"),
    [
        ("postgresql://ada:hunter2@localhost/lab", False),
        ("redis://:hunter2@localhost:6379", False),
        ("http://localhost/simple http://ada:p%40ss@localhost/simple", False),
        ("jdbc:postgresql://localhost/lab?user=ada&Password=hunter2", False),
        ("ssh://git@localhost:2222/lab.git", True),
        ("http://localhost:8000/@ada", True),
        ("http://localhost:8000?mail=ada@localhost", True),
    ],
)
async def test_a_url_with_a_password_is_withheld(workspace, home, monkeypatch, value, inherited):
    monkeypatch.setenv("LAB_URL", value)
    assert (await bash('echo -n "[$LAB_URL]"')).text == f"[{value * inherited}]"
    (home / "config.toml").write_text("shell_environment.ignore_default_excludes = true")
    assert (await bash('echo -n "$LAB_URL"')).text == value


async def test_a_wrong_setting_is_named_and_its_value_is_not(workspace, home):
    (home / "config.toml").write_text('[shell_environment]\nset_vars = "sk-123"')
    with pytest.raises(SettingsError, match=r"config\.toml: shell_environment\.set_vars") as caught:
        await bash("true")
    assert "sk-123" not in str(caught.value)
