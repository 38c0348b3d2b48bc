"""Approval, through real runs of the built-in tools."""

import json

import pytest

import callboard
from tests.builtin.support import FakeUser, call, serving

TABLE = {
    "on-request": ("allow", "ask", "ask", "ask"),
    "auto-edit": ("allow", "allow", "ask", "ask"),
    "auto": ("allow", "allow", "allow", "ask"),
    "on-failure": ("allow", "allow", "allow", "ask"),
    "never": ("allow", "refuse", "refuse", "refuse"),
    "yolo": ("allow", "allow", "allow", "allow"),
}
READ, WRITE, OTHER, OUTSIDE = range(4)


@pytest.fixture
def site(home):
    hits = json.dumps({"results": [{"url": "found"}]}).encode()
    with serving({"/": (200, {}, [b"hello"]), "/search": (200, {}, [hits])}) as server:
        settings = f'[web]\nallow = ["127.0.0.1"]\nsearxng_url = "{server.url}"'
        (home / "config.toml").write_text(settings)
        yield server


def cells(outside, url):
    """Each call's column, and words that its result has if it ran."""
    return [
        (READ, call("fs_read_file", filepath="sub/../a.txt"), "1\told"),
        (READ, call("fs_list_directory"), "a.txt"),
        (READ, call("fs_search_text", query="old"), "a.txt:1:old"),
        (READ, call("fs_glob", pattern="*.txt"), "a.txt"),
        (READ, call("memory", action="set", key="k", value="v"), "Saved k"),
        (READ, call("todos", action="add", content="rest"), "[ ] rest"),
        (READ, call("subagent_code_reviewer", goal="review"), "Looks right"),
        (WRITE, call("fs_write_file", filepath="b.txt", content="b"), "Wrote"),
        (WRITE, call("fs_edit_file", filepath="a.txt", old_string="o", new_string="g"), "Made"),
        (OTHER, call("shell_bash", command="echo ran"), "ran\n"),
        (OTHER, call("web_fetch", url=url), "hello"),
        (OTHER, call("web_search", query="q"), "found"),
        (OUTSIDE, call("fs_read_file", filepath=f"{outside}/private.txt"), "combination"),
        (OUTSIDE, call("fs_read_file", filepath="../outside/private.txt"), "combination"),
        (OUTSIDE, call("fs_read_file", filepath="link/private.txt"), "combination"),
        (OUTSIDE, call("fs_read_file", filepath="link/../outside/private.txt"), "combination"),
        (OUTSIDE, call("fs_search_text", path="link", query="comb"), "combination"),
        (OUTSIDE, call("fs_glob", pattern="*", path="../outside"), "private.txt"),
        (OUTSIDE, call("fs_list_directory", path="link"), "private.txt"),
        (OUTSIDE, call("fs_write_file", filepath="dangling", content="x"), "Wrote"),
        (OUTSIDE, call("shell_bash", command="ls", cwd="link"), "private.txt"),
    ]


@pytest.mark.parametrize(
    ("policy", "answer"), [*((policy, "no") for policy in TABLE), ("on-request", "yes")]
)
async def test_the_table(site, runtime, workspace, script, policy, answer):
    outside = workspace.parent / "outside"
    (workspace / "sub").mkdir()
    (workspace / "a.txt").write_text("old\n")
    (workspace / "link").symlink_to(outside)
    (workspace / "dangling").symlink_to(outside / "new.txt")
    reviewer = {"system": "You review code", "replies": ["Looks right"]}
    ran = {}
    for column, chosen, sign in cells(outside, site.url):
        person, ruling = FakeUser(answer), TABLE[policy][column]
        model = script(chosen, rules=[reviewer])
        options = {"model": model, "cwd": workspace, "approval": policy, "on_question": person}
        result = await runtime.run("go", **options)
        ran[column] = ruling == "allow" or (ruling, answer) == ("ask", "yes")
        refusal = "did not allow" if ruling == "ask" else "not allowed under"
        assert len(person.asked) == (ruling == "ask"), chosen
        assert (sign if ran[column] else refusal) in result.answer, chosen
    assert (workspace / "b.txt").exists() == ran[WRITE]
    assert len(site.requests) == 2 * ran[OTHER]
    assert (outside / "new.txt").exists() == ran[OUTSIDE]


async def test_an_ask_shows_the_diff_or_the_command(runtime, workspace, script):
    (workspace / "a").write_bytes(b"one\r\ntwo\r\n")
    (workspace / "link").symlink_to("../outside/private.txt")
    model = script(
        call("fs_edit_file", filepath="a", old_string="two", new_string="2\x1b[2J"),
        call("fs_write_file", filepath="link", content="mine\n"),
        call("shell_bash", command="rm a"),
        call("fs_edit_file", filepath="a", old_string="three", new_string="3"),
    )
    await runtime.run("go", model=model, cwd=workspace, on_question=(person := FakeUser("no")))
    edit, write, command, hopeless = person.asked
    assert edit.endswith("@@\n    |  one\n    | -two\n    | +2\\x1b[2J")
    assert f"outside the workspace: {workspace.parent}/outside/private.txt" in write
    assert write.endswith("| -the combination\n    | +mine")
    assert "command: rm a" in command
    assert "new_string: 3" in hopeless and "old_string is not in the file" in hopeless


@pytest.mark.parametrize("change", ["link", "text"])
async def test_a_yes_does_not_cover_a_later_change(runtime, workspace, script, change):
    file, outside = workspace / "a", workspace.parent / "outside" / "twin"
    file.write_text("old\n")
    model = script(call("fs_write_file", filepath="a", content="new\n"))
    task = runtime.task((await runtime.run("go", model=model, cwd=workspace)).task)
    if change == "link":
        file.symlink_to(file.rename(outside))
    else:
        file.write_text("old\na day's work\n")
    await task.answer("yes")
    result = await (await task.resume()).wait(on_question=(person := FakeUser("no")))
    [again] = person.asked
    assert {"link": f"outside the workspace: {outside}", "text": "-a day's work"}[change] in again
    assert "did not allow" in result.answer and file.read_text().startswith("old")


async def test_a_file_that_keeps_changing_is_left_alone(runtime, workspace, script):
    def approve_and_type(question):
        with (workspace / "a").open("a") as file:
            file.write("typed\n")
        return "yes"

    model = script(call("fs_write_file", filepath="a", content="new\n"))
    result = await runtime.run("go", model=model, cwd=workspace, on_question=approve_and_type)
    assert "changed each time" in result.answer and (workspace / "a").read_text() == "typed\n" * 3


async def test_edits_to_one_file_are_asked_about_once_each(runtime, workspace, script):
    (workspace / "a").write_text("x\ny\n")
    edits = [call("fs_edit_file", filepath="a", old_string=s, new_string="1\n2") for s in "xy"]
    model, person = script({"calls": edits}), FakeUser("yes")
    await runtime.run("go", model=model, cwd=workspace, on_question=person)
    assert (len(person.asked), (workspace / "a").read_text()) == (2, "1\n2\n" * 2)


def touch(name):
    return call("shell_bash", command=f"echo >> {name}")


def through_two_agents(*replies):
    """Rules by which the task `top` is handed down twice, and then gets `replies`."""
    waiting = [call("wait_tasks"), "{{results}}"]
    return [
        {"user": "top", "replies": [call("spawn_agent_task", goal="middle"), *waiting]},
        {"user": "middle", "replies": [call("spawn_agent_task", goal="bottom"), *waiting]},
        {"user": "bottom", "replies": [*replies, "finished"]},
    ]


async def test_an_ask_from_two_levels_down_outlasts_the_runtime(workspace, script):
    model = script(rules=through_two_agents(touch("a"), touch("b")))
    async with callboard.open_runtime() as runtime:
        result = await runtime.run("top", model=model, cwd=workspace)
    [question] = result.questions
    assert (result.status, question["approves"]) == ("waiting", "shell_bash")
    assert not (workspace / "a").exists()
    async with callboard.open_runtime() as runtime:
        await runtime.task(result.task).answer("always")
    async with callboard.open_runtime() as runtime:
        result = await (await runtime.resume(result.task)).wait(unattended=True)
    assert "finished" in result.answer
    assert [(workspace / name).read_text() for name in "ab"] == ["\n", "\n"]


async def test_always_covers_one_tool_in_one_conversation(workspace, script):
    write = call("fs_write_file", filepath="c", content="")
    rules = [
        {"user": "first", "replies": [{"calls": [touch("a")] * 3}, touch("a"), "done"]},
        {"user": "write", "replies": [write, "done"]},
        *through_two_agents(touch("b")),
    ]
    options = {"model": script(rules=rules), "cwd": workspace}
    async with callboard.open_runtime() as runtime:
        talk = await runtime.open_conversation("talk", **options)
        await talk.send("first", on_question=(person := FakeUser("Always")))
    assert (len(person.asked), (workspace / "a").read_text()) == (1, "\n" * 4)
    async with callboard.open_runtime() as runtime:
        talk = await runtime.open_conversation("talk", **options)
        await talk.send("top", on_question=(person := FakeUser("no")))
        assert (person.asked, (workspace / "b").exists()) == ([], True)
        await talk.send("write", on_question=person)
        await runtime.run("bottom", on_question=person, **options)
    asked = [text.partition("\n")[0] for text in person.asked]
    assert asked == ["Allow fs_write_file?", "Allow shell_bash?"]


@pytest.mark.parametrize("subagent", ["codebase_investigator", "code_reviewer"])
async def test_a_reader_cannot_use_a_tool_it_was_not_offered(runtime, workspace, script, subagent):
    (workspace / "a").write_text("seen")
    attempts = [
        call("fs_read_file", filepath="a"),
        call("fs_write_file", filepath="b", content=""),
        call("spawn_agent_task", goal="escape"),
        touch("c"),
    ]
    rules = [{"user": "look", "replies": [{"calls": attempts}, "{{results}}"]}]
    model = script(call(f"subagent_{subagent}", goal="look"), rules=rules)
    result = await runtime.run("go", model=model, cwd=workspace, approval="yolo")
    assert result.answer.startswith("1\tseen\n")
    assert result.answer.count("There is no tool") == 3
    assert [path.name for path in workspace.iterdir()] == ["a"]
