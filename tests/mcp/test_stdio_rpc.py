import json

import pytest
import trio
from trio.testing import memory_stream_one_way_pair, wait_all_tasks_blocked

from callboard_actors.mcp.stdio_rpc import PipeDispatcher


async def test_a_request_cancelled_before_it_is_written_is_never_written(nursery):
    stdin, server_reads = memory_stream_one_way_pair()
    server_writes, stdout = memory_stream_one_way_pair()
    ended = trio.Event()
    dispatcher = PipeDispatcher(stdin, stdout, ended.set)
    await nursery.start(dispatcher.run, None, None)

    with trio.CancelScope() as scope:
        scope.cancel()
        await dispatcher.send_raw_request("unwanted", None)
    async with trio.open_nursery() as callers:
        callers.start_soon(dispatcher.send_raw_request, "abandoned", None)
        await wait_all_tasks_blocked()
        callers.cancel_scope.cancel()
    await wait_all_tasks_blocked()

    request, notice = map(json.loads, (await server_reads.receive_some()).splitlines())
    assert request["method"] == "abandoned"
    assert notice["params"] == {"requestId": request["id"]}

    await server_writes.send_all(b'{"jsonrpc": "2.0", "id": %d, "result": {}}\n' % request["id"])
    await server_writes.aclose()
    await ended.wait()


async def test_each_request_fails_at_its_own_deadline(nursery, autojump_clock):
    stdin, server_reads = memory_stream_one_way_pair()
    _, stdout = memory_stream_one_way_pair()
    dispatcher = PipeDispatcher(stdin, stdout, lambda: None)
    await nursery.start(dispatcher.run, None, None)
    failed = {}

    async def request(deadline):
        with pytest.raises(trio.TooSlowError):
            await dispatcher.request("slow", {}, deadline)
        failed[deadline] = trio.current_time()

    async with trio.open_nursery() as callers:
        for deadline in (30, 10, 20):
            callers.start_soon(request, deadline)
    await request(40)
    await wait_all_tasks_blocked()
    assert failed == {10: 10, 20: 20, 30: 30, 40: 40}
    assert (await server_reads.receive_some()).count(b"notifications/cancelled") == 4
