"""Starting the test servers, and watching what they do."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import trio

from callboard_actors.protocol.specs import ServerSpec
from callboard_actors.protocol.tools import Execute

HERE = Path(__file__).parent


def raw(*habits, **fields):
    args = ("-S", str(HERE / "raw_server.py"), *habits)
    return ServerSpec(name="raw", command=sys.executable, args=args, **fields)


class SdkServer:
    """The SDK's server on one transport. Over HTTP its loopback port survives a restart."""

    def __init__(self, transport, folder, listener, env):
        self.transport, self.folder, self.listener, self.env = transport, folder, listener, env
        self.args = (str(HERE / "sdk_server.py"), transport)
        self.process = None

    def spec(self, **fields):
        if self.transport == "stdio":
            return ServerSpec(name="lab", command=sys.executable, args=self.args, **fields)
        path = "sse" if self.transport == "sse" else "mcp"
        url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/{path}"
        return ServerSpec(name="lab", transport=self.transport, url=url, **fields)

    def restart(self):
        self.kill()
        if self.transport != "stdio":
            descriptor = self.listener.fileno()
            self.process = subprocess.Popen(
                [sys.executable, *self.args, str(descriptor)],
                pass_fds=[descriptor],
                cwd=self.folder,
                env=os.environ | self.env,
            )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@contextmanager
def sdk_server(transport, folder, **env):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = SdkServer(transport, folder, listener, env)
        try:
            server.restart()
            yield server
        finally:
            server.kill()


async def call(server, tool, /, **arguments):
    return await server.ask(Execute(tool=tool, arguments=arguments))


async def until(condition):
    """Wait for something that another process does."""
    with trio.fail_after(60):
        while not (value := condition()):
            await trio.sleep(0.01)
    return value


def lines(file):
    return file.read_text().split("\n")[:-1] if file.exists() else []


def received(folder, method=None):
    messages = map(json.loads, lines(folder / "received.jsonl"))
    return [message for message in messages if method in (None, message.get("method"))]


def gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
