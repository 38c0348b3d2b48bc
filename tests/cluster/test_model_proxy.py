"""Model calls from joined machines, which are sent no keys."""

import psutil

from tests.cluster.support import KEY, done
from tests.models.endpoint import HANG, Response, delta, serve, turn
from tests.support import eventually

FAR = [["far", "x", ""]]


async def test_model_calls_stream_through_the_machine_that_has_the_key(lab, monkeypatch):
    def reply(body):
        if body["messages"][-1]["role"] == "tool":
            return Response([delta(content="so far"), HANG])
        return turn("first", calls=[("where", {})])

    async with serve(reply) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        async with lab.open() as runtime:
            task = await runtime.start(FAR, **lab.options(model="openai:m"))
            async for event in task.events():
                if event.get("status") == "waiting":
                    machine = lab.start_agent(
                        "a", "--label", "gpu", environment={"OPENAI_API_KEY": "x"}
                    )
                elif event["type"] == "text" and event["text"] == "so far":
                    break
            nodes = {node.name: psutil.Process(node.pid) for node in (await runtime.ps()).nodes}
            assert KEY not in str(nodes["a/1"].environ())

            def requests_open():
                ports = [
                    each.raddr.port for each in nodes["gateway"].net_connections() if each.raddr
                ]
                return [port for port in ports if f":{port}/" in f"{endpoint.url}/"]

            assert requests_open()
            await task.cancel()
            await eventually(lambda: not requests_open())
    assert {r.headers["authorization"] for r in endpoint.requests} == {f"Bearer {KEY}"}
    roles = [message["role"] for message in endpoint.requests[1].body["messages"]]
    assert roles == ["system", "user", "assistant", "tool"]
    files = [path for path in machine.home.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)


async def test_a_shared_configuration_whose_key_is_missing_is_not_the_machines_own(
    lab, home, monkeypatch
):
    async with serve(lambda body: turn("through")) as endpoint:
        table = f'[endpoints.paid]\nbase_url = "{endpoint.url}"\napi_key_env = "PAID"\n'
        (home / "config.toml").write_text(table)
        monkeypatch.setenv("PAID", KEY)
        async with lab.open() as runtime:
            await lab.join("a", "--label", "gpu", environment={"CALLBOARD_HOME": str(home)})
            assert await done(await runtime.start(FAR, **lab.options(model="paid:m"))) == [
                "through"
            ]
    assert endpoint.requests[0].headers["authorization"] == f"Bearer {KEY}"
