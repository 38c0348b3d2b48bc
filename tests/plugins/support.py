"""Writes marketplaces for tests, and resolves them through the real actor."""

import json
import os
import subprocess
import sys
import zipfile
from contextlib import asynccontextmanager
from textwrap import dedent

from callboard.plugins.formats.manifest import SCHEMA
from callboard.plugins.formats.marketplace import read_marketplace
from callboard.plugins.formats.mcp_config import SCHEMA as MCP_SCHEMA
from callboard.plugins.resolution.resolver import Resolver
from callboard_actors.core import open_system
from callboard_actors.protocol.specs import RESOLVER, Resolve, ResolveChild

CLIO = "ai.iowarp.clio"
IMPORTS = (
    "from callboard.sdk import Agent, Flow, Pack, Plugin, Prefers, PromptFile, Requires, Subagent\n"
    "from callboard.sdk import hook, native_tool, tool\n"
)

SERVER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    reply = {"jsonrpc": "2.0", "id": request.get("id")}
    if request["method"] == "initialize":
        version, info = request["params"]["protocolVersion"], {"name": "s", "version": "1"}
        reply["result"] = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        seen = json.dumps({"cwd": os.getcwd(), "args": sys.argv[1:], "env": {
            name: value for name, value in os.environ.items() if "PLUGIN" in name or "SEEN" in name}})
        reply["result"] = {"tools": [{"name": "look", "description": seen, "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        reply["result"] = {"content": [{"type": "text", "text": f"looked at {sys.argv[1:]}"}]}
    else:
        reply["error"] = {"code": -32601, "message": "no such method"}
    if "id" in request:
        print(json.dumps(reply), flush=True)
"""  # noqa: E501


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            dedent(content).lstrip("\n") if isinstance(content, str) else json.dumps(content)
        )
    return root


def manifest(name, version="1.0.0", **extension):
    extensions = {"extensions": {CLIO: extension}} if extension else {}
    return {"$schema": SCHEMA, "name": name, "version": version, **extensions}


def plugin(market, name, files=None, **extension):
    return write(
        market / "plugins" / name, {"plugin.json": manifest(name, **extension), **(files or {})}
    )


def require_private_wheel(root, version):
    """Give a plugin a version of the package `private`, and require it."""
    wheel, info = f"private-{version}-py3-none-any.whl", f"private-{version}.dist-info"
    (root / "requirements.txt").write_text(f"./{wheel}")
    with zipfile.ZipFile(root / wheel, "w") as file:
        file.writestr("private.py", f"VERSION = {version}")
        metadata = f"Metadata-Version: 2.1\nName: private\nVersion: {version}"
        file.writestr(f"{info}/METADATA", metadata)
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        file.writestr(f"{info}/RECORD", "")


def agent(market, id, plugins, **attributes):
    lines = "".join(f"    {key} = {value}\n" for key, value in attributes.items())
    source = f"{IMPORTS}class A(Agent):\n    id = {id!r}\n    plugins = {plugins!r}\n"
    write(market, {f"agents/{id}.py": source + lines})


def skill(name, description="Explains a method.", body="Do it well."):
    return {
        f"skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
    }


def fragment(text, section="domain", extra="", name="note"):
    return {f"{CLIO}/prompt/{name}.md": f"---\nsection: {section}\n{extra}---\n{text}\n"}


def python(kind, source, name="main"):
    return {f"{CLIO}/{kind}/{name}.py": IMPORTS + dedent(source)}


def tools(*names, options=""):
    source = "".join(f"@tool({options})\ndef {n}(x: int) -> int:\n    return x\n" for n in names)
    return python("tools", source, names[0])


def servers(**entries):
    return {"mcp.json": {"$schema": MCP_SCHEMA, "mcpServers": entries}}


def read(root):
    return read_marketplace(root.resolve(), "lab")


def codes(problems):
    return sorted(problem.code for problem in problems)


def names(specs):
    return [spec.name for spec in specs]


class ResolverClient:
    def __init__(self, system, ref, workspace):
        self.system, self.ref, self.workspace = system, ref, str(workspace)

    async def attempt(self, *folders, **request):
        request |= {"marketplaces": [str(f) for f in folders], "workspace": self.workspace}
        return await self.ref.ask(Resolve(**request))

    async def resolve(self, *folders, **request):
        resolved = await self.attempt(*folders, **request)
        assert resolved.problems == ()
        return resolved.resolution

    async def child(self, parent, target):
        request = ResolveChild(parent=parent, target=target, workspace=self.workspace)
        resolved = await self.ref.ask(request)
        assert resolved.problems == ()
        return resolved.resolution


@asynccontextmanager
async def resolver(workspace):
    async with open_system() as system:
        yield ResolverClient(system, await system.spawn(Resolver, name=RESOLVER), workspace)


def callboard(*arguments, status=0):
    """Run the command in a subprocess, check its exit status, and return its output."""
    command = [sys.executable, "-m", "callboard", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if "--json" in arguments else done.stdout + done.stderr


def plugin_json(*arguments, status=0):
    return json.loads(callboard("plugin", *arguments, "--json", status=status))


def script(folder, *replies, rules=()):
    """Return the name of a scripted model that gives these replies."""
    file = folder / f"script-{len(list(folder.glob('script-*')))}.json"
    file.write_text(json.dumps({"replies": replies, "rules": rules}))
    return f"script:{file}"


def call(tool, /, **arguments):
    return {"tool": tool, "arguments": arguments}


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def git_repository(folder, tag=""):
    """Commit everything in `folder`, and return the commit's id."""

    def git(*arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        alone = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *who, *arguments], cwd=folder, env=alone, text=True)

    git("init", "--quiet", "--initial-branch=main")
    git("add", ".")
    git("commit", "--quiet", "--message=Change")
    if tag:
        git("tag", tag)
    return git("rev-parse", "HEAD").strip()
