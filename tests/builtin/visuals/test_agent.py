"""An agent with the plugin, in real processes."""

import json
import signal
import subprocess
import sys

import callboard
from tests.builtin.support import call
from tests.builtin.visuals import support
from tests.builtin.visuals.support import BLANK, FORM, at, create, part, text, update
from tests.cli.chat.support import Chat, piped
from tests.manual import blocks, read

WAIT = call("wait_a2ui_action", surface_id="s")


def surfaces(events):
    return [event["data"]["surface"] for event in events if event["type"] == "surface"]


async def seen(task):
    return surfaces([event async for event in task.events()])


async def test_a_surface_outlives_its_runtime(script):
    rules = [
        {"user": "Make", "replies": [create([text("root", at("/n"))], {"n": 1}), "{{results}}"]},
        {"user": "Change", "replies": [update(data={"/n": 2}), "{{results}}"]},
        {
            "user": "End",
            "replies": [call("delete_a2ui_surface", surface_id="s"), update(), "{{results}}"],
        },
    ]
    options = {"key": "k", "model": script(rules=rules), "add": ["visuals"]}
    async with callboard.open_runtime() as runtime:
        talk = await runtime.open_conversation(**options)
        assert (await talk.send("Make")).answer == "The surface s is shown."
    async with callboard.open_runtime() as runtime:
        talk = await runtime.open_conversation(**options)
        assert [each["text"] for each in await seen(await talk.start("Change"))] == ["2"]
        assert await seen(await talk.start("End")) == [None]
        assert "You have no surface 's'" in (await talk.history())[-1]["content"]


async def test_changes_made_at_once_all_count(runtime, script):
    changes = {"calls": [update(data={f"/{key}": 1}) for key in "abcdef"]}
    model = script(create([text("root", "")]), changes)
    task = await runtime.start("Go", model=model, add=["visuals"])
    assert (await seen(task))[-1]["data"] == dict.fromkeys("abcdef", 1)


async def test_a_plugins_catalog_is_checked_and_mapped(script):
    wrong = [part("root", "Spectrum", series=[], instrument="eye")]
    model = script(
        {
            "calls": [
                create(support.OPTICS, catalog_id="bench:optics"),
                create(wrong, id="b", catalog_id="optics"),
                create(wrong, id="c"),
                create(wrong, id="d", catalog_id="acoustics"),
                call("describe_a2ui_components", names=["Spectrum", "Slider"], catalog_id="optics"),
            ]
        }
    )
    async with callboard.open_runtime(marketplaces=[support.MARKETPLACE]) as runtime:
        task = await runtime.start("Go", model=model, add=["optics"])
        [surface] = await seen(task)
        answer = (await task.wait()).answer
    drawn = [each["component"] for each in surface["components"]]
    assert drawn == ["Column", "Chart", "ChoicePicker", "StandIn", "Text"]
    assert surface["text"].endswith("Hologram\n  depth: 3\nA cube")
    for words in (
        "Hologram cannot be drawn here",
        "'eye' is not one of ['raman', 'ftir']",
        "There is no component 'Spectrum'",
        "There is no catalog 'acoustics'",
        "The maximum value of the slider",
    ):
        assert words in answer


def test_a_killed_task_goes_on_with_its_surface(serve):
    server = serve()
    changes = {
        "calls": [update(data={"/hours": 5}), update("lost"), update(data={"/cooled": True})]
    }
    server.set_replies(
        create([]), create(FORM, BLANK), changes, WAIT, update(data={"/status": "Booked"}), "Done"
    )
    task = server.start()
    question = server.until(task, type="question")
    server.end(signal.SIGKILL)
    server = serve()
    server.post(f"/tasks/{question['task']}/answer", value="Book it")
    events = [event for _, event in server.events(task)]
    assert events[-1]["answer"] == "Done"
    assert len(surfaces(events)) == 4
    assert surfaces(events)[-1]["data"] == BLANK | {"hours": 5, "cooled": True, "status": "Booked"}


def test_a_chat_shows_a_surface_as_text(script):
    shown = [*FORM[:1], text("title", "Book\x1b[2J it"), *FORM[2:]]
    model = script(create(shown, BLANK), WAIT)
    ended = piped("Go\nRed, please\n", "--add", "visuals", "--model", model)
    chat = Chat("--add", "visuals", "--model", script(create(shown, BLANK)))
    chat.send("Go\r")
    chat.until("[ Book ]")
    chat.leave()
    for screen in (ended.err, chat.text):
        assert "╭ s\n│ Book\\x1b[2J it\n│ Sample: ____  Day: ____\n" in screen
    assert ended.out == "Red, please\n"


def test_a2ui_is_imported_on_first_use():
    code = (
        "import sys; from tests.builtin.support import module; "
        "module('visuals', 'tools/surfaces'); print('a2ui' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"


async def test_the_examples_in_the_manual(tmp_path, script):
    form, click, catalog, sidecar = blocks("docs/surfaces.md", "json")
    folder = tmp_path / "lab/ai.iowarp.clio/a2ui/lab"
    folder.mkdir(parents=True)
    manifest = json.loads((support.MARKETPLACE / "plugins/optics/plugin.json").read_text())
    (tmp_path / "lab/plugin.json").write_text(json.dumps(manifest | {"name": "lab"}))
    (folder / "catalog.json").write_text("\ufeff" + catalog, newline="\r\n")
    (folder / "catalog.clio.json").write_text(sidecar)
    spectrum = create([part("root", "Spectrum", series=[{"nm": 1, "counts": 2}])], catalog_id="lab")
    model = script(call("create_a2ui_surface", **json.loads(form)), spectrum)
    async with callboard.open_runtime(marketplaces=[tmp_path / "lab"]) as runtime:
        first, second = await seen(await runtime.start("Go", model=model, add=["lab"]))
    page = read("docs/surfaces.md")
    assert all(f"│ {line}\n" in page for line in first["text"].splitlines())
    assert json.loads(click)["action"]["surfaceId"] == json.loads(form)["surface_id"]
    assert second["components"][0]["component"] == "Chart"
