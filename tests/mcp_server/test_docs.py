import json
import re
import sys

from mcp import Client, StdioServerParameters

from tests.manual import blocks, read
from tests.mcp_server.support import MARKETPLACE


async def test_the_example_entry_starts_the_server(home, tmp_path):
    page = "docs/mcp-server.md"
    [example] = blocks(page, "json")
    example = example.replace("/path/to/lab", str(MARKETPLACE)).replace(
        "/path/to/work", str(tmp_path)
    )
    entry = json.loads(example)["mcpServers"]["callboard"]
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", entry["command"], *entry["args"]],
        env=entry["env"] | {"CALLBOARD_HOME": str(home)},
    )
    async with Client(server) as client:
        offered = {tool.name for tool in (await client.list_tools()).tools}
    named = set(re.findall(r"`((?:agent|flow|task)_[a-z_]+)`", read(page)))
    assert named and named <= offered
