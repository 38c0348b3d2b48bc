"""Other people's servers, as `install.sh` installs them."""

import subprocess

import psutil
import pytest

from callboard_actors.mcp.routing import ListTools, server_for
from callboard_actors.protocol.specs import ServerSpec
from tests.mcp.support import HERE, call, until

pytestmark = pytest.mark.real
INSTALLED = HERE.parents[1] / ".tools/servers"


def installed(path):
    assert (INSTALLED / path).exists(), "Run tests/mcp/install.sh first."
    return str(INSTALLED / path)


def script(name):
    return installed(f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js")


async def test_git(system, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / "spectrum.csv").write_text("1,2\n")
    spec = ServerSpec(name="git", command=installed("git/bin/mcp-server-git"))
    server = await server_for(system, spec, str(tmp_path))
    tools = {tool.name: tool for tool in (await server.ask(ListTools())).tools}
    assert tools["git_git_status"].read_only and not tools["git_git_add"].read_only
    assert not (await call(server, "git_add", repo_path=".", files=["spectrum.csv"])).fault
    assert "+1,2" in (await call(server, "git_diff_staged", repo_path=".")).value


async def test_filesystem(system, tmp_path):
    spec = ServerSpec(name="files", command="node", args=(script("filesystem"), "."))
    server = await server_for(system, spec, str(tmp_path))
    note = tmp_path / "note.txt"
    assert not (await call(server, "write_file", path=str(note), content="5 µm\u2028")).fault
    assert note.read_text(encoding="utf-8") == "5 µm\u2028"
    assert (await call(server, "read_text_file", path=str(note))).text == "5 µm\u2028"
    assert (await call(server, "read_text_file", path=str(tmp_path / "absent"))).fault == "tool"


async def exercise_everything(server):
    assert (await call(server, "echo", message="hello")).value == "Echo: hello"
    assert (await call(server, "get-sum", a="1", b=2)).fault == "arguments"
    assert "[image: image/png, " in (await call(server, "get-tiny-image")).text
    assert "[link to " in (await call(server, "get-resource-links", count=1)).value
    weather = await call(server, "get-structured-content", location="Chicago")
    assert "temperature" in weather.value
    await server.stop()


async def test_everything_over_stdio(start):
    spec = ServerSpec(name="all", command="node", args=(script("everything"), "stdio"))
    await exercise_everything(await start(spec))


@pytest.mark.parametrize(
    ("transport", "mode", "path"),
    [("streamable-http", "streamableHttp", "mcp"), ("sse", "sse", "sse")],
)
async def test_everything_over_http(start, transport, mode, path):
    command = ["node", "--require", HERE / "loopback.cjs", script("everything"), mode]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            [listener] = await until(process.net_connections)
            assert listener.laddr.ip == "127.0.0.1"
            url = f"http://127.0.0.1:{listener.laddr.port}/{path}"
            spec = ServerSpec(name="all", transport=transport, url=url)
            await exercise_everything(await start(spec))
        finally:
            process.kill()
