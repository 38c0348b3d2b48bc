"""`run_sync`, inside an asyncio loop and under Ctrl-C."""

import asyncio
import json
import os
import signal

import pytest
import trio

import callboard
from callboard.sdk import tool


@pytest.fixture
def script(tmp_path):
    file = tmp_path / "script.json"
    file.write_text(json.dumps([{"tool": "where"}, "{{results}}"]))
    return f"script:{file}"


def test_run_sync_inside_a_running_asyncio_loop(script):
    async def where() -> int:
        await asyncio.sleep(0)
        return os.getpid()

    async def cell():
        return callboard.run_sync("go", model=script, tools=[where], output=int)

    assert asyncio.run(cell()).output == os.getpid()


def test_ctrl_c_leaves_the_task_of_run_sync_resumable(script):
    calls = []

    @tool(read_only=True)
    async def where() -> str:
        calls.append(None)
        if len(calls) == 1:
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.Event().wait()
        return "here"

    async def resume():
        async with callboard.open_runtime() as runtime:
            last = (await runtime.tasks())[-1]
            assert last.status == "pending"
            return await (await runtime.resume(last.id, tools=[where])).wait()

    with pytest.raises(KeyboardInterrupt):
        callboard.run_sync("go", model=script, tools=[where])
    assert trio.run(resume).answer == "here"
