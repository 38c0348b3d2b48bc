import trio

import callboard
from callboard.cluster.launchers import config
from callboard.testing import call
from tests.cluster.support import LOOPBACK
from tests.cluster.test_provisioner import Here


def test_trials_spread_over_machines_and_keep_their_own_workspaces(lab, monkeypatch):
    monkeypatch.setitem(config.LAUNCHERS, "here", Here)
    writing = call("fs_write_file", filepath="{{user}}.txt", content="x")
    result = callboard.run_experiment(
        dataset=[{"input": name} for name in "abcd"],
        scorer=lambda input, workspace: [f.name for f in workspace.iterdir()] == [f"{input}.txt"],
        model=lab.model(writing, "done"),
        approval="auto-edit",
        nodes=0,
        on="here:1",
        listen=LOOPBACK,
    )
    assert [row["score"] for row in result.rows] == [1] * 4

    async def nodes():
        async with callboard.open_runtime(0) as runtime:
            return {(await runtime.task(row["task"]).show())["node"] for row in result.rows}

    assert trio.run(nodes) == {"here-1/1"}
