"""The manual's commands for joining by hand, with loopback as the supervisor's machine."""

import shlex

from callboard.testing import script
from tests.cluster.support import LOOPBACK
from tests.manual import blocks


async def test_joining_by_hand(lab, tmp_path):
    lines = blocks("docs/clusters.md", "sh")[1].replace("tcp://head", LOOPBACK).splitlines()
    invite, join, run, revoke = (shlex.split(line, comments=True)[1:] for line in lines)
    assert await lab.start(*invite).status() == 0
    machine = lab.start_agent("NAME", *join[3:], file=lab.workspace / join[2])
    lab.start(*run, "--model", script(tmp_path / "model.json", {"text": "Fit.", "latency": 600}))
    assert (await machine.printed("joined"))["labels"] == ["gpu"]
    assert await lab.start(*revoke).status() == 0
    assert "revoked" in await machine.refusal()
