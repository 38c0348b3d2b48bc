import pytest

import callboard
from callboard.testing import call
from callboard_actors.protocol.faults import Faults

IN_LAB = {"marketplace": "lab", "agent": "lab/one", "concurrency": 2}


def test_faults_come_as_often_as_asked_and_only_to_their_tools():
    faults = Faults(tool_errors=0.1, node_kills=0.5, tool_latency=(1, 2), tools="fs_*")
    drawn = [faults.draw(f"call {number}", "fs_read") for number in range(2000)]
    assert sum(each.error for each in drawn) == pytest.approx(200, abs=40)
    assert sum(each.kill for each in drawn) == pytest.approx(1000, abs=70)
    assert all(1 <= each.delay <= 2 for each in drawn)
    assert faults.draw("call 1", "shell") is None


async def test_a_rerun_meets_the_same_errors_in_child_agents_too(lab):
    model = lab.model({"calls": [call("look")] * 8}, "{{results}}")
    keys = {"model": model, "flow": "council", "repeats": 2, **IN_LAB}
    first = await lab.run("a", grid={"faults": [{}, {"tool_errors": 0.5}]}, **keys)
    clean, faulty, _, other = answers = [row["answer"] for row in first.rows]
    assert 0 == clean.count("injected") < faulty.count("injected") < 8
    assert faulty != other
    lab.out = lab.folder / "again"
    second = await lab.run("a", grid={"faults.tool_errors": [0, 0.5]}, **keys)
    assert [row["answer"] for row in second.rows] == answers


async def test_a_killed_node_repeats_a_safe_call_and_loses_any_other(lab):
    marking = call("mark", log=str(lab.log), name="x")
    model = lab.model(marking, call("look") | {"text": "{{results}}"}, "{{results}}")
    result = await lab.run(
        "a", model=model, faults={"node_kills": 1, "tool_latency": 0.1}, **IN_LAB
    )
    [row] = result.rows
    assert (row["answer"], lab.log.read_text()) == ("x", "x\n")
    assert row["seconds"] >= 0.2
    assert "may or may not have taken effect" in (lab.out / "report.html").read_text()


async def test_the_node_really_dies(lab):
    model = lab.model(call("pid"), "{{results}}")
    keys = IN_LAB | {"model": model, "concurrency": 1}
    result = await lab.run("a", "b", grid={"faults.node_kills": [0, 1]}, **keys)
    before, killed, kept, killed_again = (row["answer"] for row in result.rows)
    assert before != killed == kept != killed_again


async def test_a_tool_that_takes_ctx_suffers_too_and_shows_its_time_and_node(lab):
    tool = '''
        from callboard.sdk import tool

        @tool(read_only=True)
        async def inside(ctx) -> str:
            """Runs in the flow."""
            return "ran"
    '''
    lab.write("lab/plugins/kit/ai.iowarp.clio/tools/inside.py", tool)
    keys = {"model": lab.model(call("inside"), "{{results}}"), "faults": {"tool_latency": 0.1}}
    result = await lab.run("a", grid={"faults.tool_errors": [0, 1]}, **keys, **IN_LAB)
    slowed, failed = result.rows
    assert slowed["answer"] == "ran" and "injected" in failed["answer"]
    async with callboard.open_runtime(0) as runtime:
        shown = await runtime.task(slowed["task"]).show()
    [inside] = (child for child in shown["children"] if child["target"] == "inside")
    assert inside["ended"] - inside["started"] >= 0.1
    assert inside["node"] == shown["node"] != ""
