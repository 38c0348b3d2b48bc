"""Snapshots, files and the workspace on machines that share no filesystem."""

import json
import shutil
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from callboard.sdk import File
from callboard_bus.codec import pack, unpack
from tests.cluster.support import MARKETPLACE, call, done
from tests.models.endpoint import serve, turn

FAR = [["far", "x", ""]]


async def test_a_remote_flow_uses_the_real_workspace(lab):
    (lab.workspace / "given.txt").write_text("given")
    (lab.workspace / "escape").symlink_to(lab.file)
    async with lab.open() as runtime:
        await lab.join("a", "--label", "gpu")
        [refusal] = await done(await runtime.start([["notes", "", "gpu"]], **lab.options()))
    assert "escape is outside the workspace" in refusal
    assert (lab.workspace / "notes/a.txt").read_text() == "given"
    assert json.loads((lab.workspace / "notes/log").read_text()) == {"n": 1}


async def test_hooks_approvals_and_budgets_bind_a_remote_subagent(lab):
    async with lab.open() as runtime:
        await lab.join("a", "--label", "gpu")
        options = lab.options(call("mark", name="forbidden"), "{{results}}")
        assert "not allowed" in (await done(await runtime.start(FAR, **options)))[0]

        options = lab.options(call("mark", name="x"), "ok", approval="on-request")
        options["model"] = options["model"].replace("script.json", "asking.json")
        (lab.folder / "script.json").rename(lab.folder / "asking.json")
        result = await runtime.run(FAR, **options)
        assert (result.status, result.questions[0]["approves"]) == ("waiting", "mark")

        async with serve(lambda body: turn(calls=[("where", {})])) as endpoint:
            await lab.join("b", environment={"OPENAI_BASE_URL": endpoint.url})
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
                options = lab.options(model="openai:m", limits={"tokens": 20})
                result = await runtime.run([["hand", "x", "node:b"]], **options)
        assert (result.reason, len(endpoint.requests)) == ("limit", 2)
    assert lab.marks() == []


async def test_a_remote_subagent_reads_its_own_copy_of_a_skill(lab):
    async with lab.open() as runtime:
        machine = await lab.join("a", "--label", "gpu")
        options = lab.options(call("load_skill", name="packing"), "{{results}}")
        assert "Heavy things" in (await done(await runtime.start(FAR, **options)))[0]
    assert list(machine.home.rglob("packing/SKILL.md"))


async def test_a_changed_snapshot_is_not_run(lab, home):
    async with lab.open() as runtime:
        await done(await runtime.start([], **lab.options()))
        [source] = home.rglob("spread/ai.iowarp.clio/flows/flows.py")
        source.chmod(0o644)
        source.write_text(f"{source.read_text()}\n# changed\n")
        await lab.join("a", "--label", "gpu")
        result = await runtime.run([["whereabouts", "", "gpu"]], **lab.options())
    assert "has been changed on the supervisor's machine" in result.error


async def test_a_plugins_requirements_are_installed_where_it_runs(lab):
    market = shutil.copytree(MARKETPLACE, lab.folder / "market")
    root, wheel = market / "plugins/spread", "private-1-py3-none-any.whl"
    (root / "requirements.txt").write_text(f"./{wheel}")
    with zipfile.ZipFile(root / wheel, "w") as file:
        file.writestr("private.py", "")
        file.writestr(
            "private-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: private\nVersion: 1"
        )
        file.writestr("private-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        file.writestr("private-1.dist-info/RECORD", "")
    (root / "ai.iowarp.clio/tools/needy.py").write_text(
        "import private\nfrom callboard.sdk import tool\n"
        "@tool(placement='gpu')\ndef needy() -> str:\n    'Tell.'\n    return private.__file__\n"
    )
    async with lab.open(marketplaces=[market]) as runtime:
        machine = await lab.join("a", "--label", "gpu")
        [file] = await done(await runtime.start([["needy", {}, ""]], **lab.options()))
    assert file.startswith(str(machine.home))


async def test_a_file_outlives_its_machine_and_its_supervisor(lab):
    size = 3 * 2**20 + 256
    async with lab.open() as runtime:
        a = await lab.join("a", "--label", "gpu")
        result = await runtime.run(size, **lab.options(flow="handover"))
        assert result.status == "waiting", result
    a.kill()
    shutil.rmtree(a.home, ignore_errors=True)
    async with lab.open() as runtime:
        await lab.join("b", "--label", "gpu")
        await runtime.task(result.task).answer(True)
        task = await runtime.resume(result.task)
        assert await done(task) == [["made.bin", size]] * 2
        assert (await task.wait()).outputs["file"].path.stat().st_size == size


async def test_a_model_passes_a_file_on_as_text(lab):
    replies = call("make", size=512), call("measure", file="{{results}}"), "{{results}}"
    async with lab.open() as runtime:
        await lab.join("a", "--label", "gpu")
        [answer] = await done(await runtime.start(FAR, **lab.options(*replies)))
    assert json.loads(answer) == ["made.bin", 512]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.binary(), st.text(st.characters(exclude_characters="/\0", codec="utf-8"), max_size=40))
def test_a_file_is_the_same_after_the_codec_and_as_text(data, name):
    file = File(data, f"a{name}")
    assert unpack(pack([file])) == [File.parse(str(file))] == [file]
    assert (file.path.name, file.path.read_bytes()) == (f"a{name}", data)


@pytest.mark.parametrize("name", ["..", "..%2Fx", "%2Fx"])
def test_a_files_name_cannot_leave_the_store(name):
    with pytest.raises(ValueError, match="cannot be the name of a file"):
        File.parse(f"file:{'0' * 64}/{name}")
