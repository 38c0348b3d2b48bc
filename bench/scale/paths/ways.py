"""The three ways in, behind the same methods. Each gives the reply as plain data."""

import json
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx
import trio

from callboard import Runtime
from callboard.client.task import result_event

MARKETPLACE = "lab"
_CALLBOARD = (sys.executable, "-m", "callboard")

Json = dict[str, Any]


class Python:
    """A runtime that is already open, in this process."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    async def ps(self) -> list[Any]:
        return (await self.runtime.ps()).actors

    async def run(self, model: str, *add: str) -> Json:
        return result_event(await self.runtime.run("Go.", model=model, add=add))

    async def tasks(self) -> list[Any]:
        return await self.runtime.tasks()

    async def show(self, id: str) -> Json:
        return await self.runtime.task(id).show()

    async def resume(self, id: str) -> Json:
        return result_event(await (await self.runtime.resume(id)).wait())

    async def send(self, id: str) -> Json:
        return result_event(await (await self.runtime.open_conversation(id)).send("Go on."))


class CommandLine:
    """A new process for each request."""

    async def lines(self, *arguments: str, stdin: bytes = b"") -> list[bytes]:
        command = [*_CALLBOARD, *arguments]
        done = await trio.run_process(command, stdin=stdin, capture_stdout=True, check=False)
        return done.stdout.splitlines()

    async def _last(self, *arguments: str, stdin: bytes = b"") -> Json:
        return json.loads((await self.lines(*arguments, "--json", stdin=stdin))[-1])

    async def ps(self) -> list[Any]:
        return (await self._last("ps"))["actors"]

    async def run(self, model: str, *add: str) -> Json:
        added = (f"--add={plugin}" for plugin in add)
        return await self._last("run", "Go.", "--model", model, "--from", MARKETPLACE, *added)

    async def tasks(self) -> list[Any]:
        return (await self._last("tasks", "list"))["tasks"]

    async def show(self, id: str) -> Json:
        return await self._last("tasks", "show", id)

    async def resume(self, id: str) -> Json:
        return await self._last("tasks", "resume", id)

    async def send(self, id: str) -> Json:
        return await self._last("chat", "--resume", id, stdin=b"Go on.\n")


class Http:
    """A `callboard serve` that is already up. Whatever starts work follows its events."""

    def __init__(self, client: httpx.AsyncClient) -> None:
        self._client = client

    async def _get(self, path: str) -> httpx.Response:
        return (await self._client.get(path)).raise_for_status()

    async def _post(self, path: str, **body: Any) -> Json:
        return (await self._client.post(path, json=body)).raise_for_status().json()

    async def _result(self, id: str) -> Json:
        events = (await self._get(f"tasks/{id}/events")).text
        return json.loads(events.rpartition("\ndata:")[2].partition("\n")[0])

    async def run(self, model: str, *add: str) -> Json:
        started = await self._post("tasks", task="Go.", model=model, add=add)
        return await self._result(started["id"])

    async def tasks(self) -> list[Any]:
        return (await self._get("tasks")).json()["tasks"]

    async def show(self, id: str) -> Json:
        return (await self._get(f"tasks/{id}")).json()

    async def resume(self, id: str) -> Json:
        await self._post(f"tasks/{id}/resume")
        return await self._result(id)

    async def send(self, id: str) -> Json:
        started = await self._post(f"conversations/{id}/messages", message="Go on.")
        return await self._result(started["id"])


Way = Python | CommandLine | Http


@asynccontextmanager
async def serving() -> AsyncIterator[Http]:
    command = [*_CALLBOARD, "serve", "--port", "0", "--from", MARKETPLACE, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            ready = json.loads(await trio.to_thread.run_sync(server.stdout.readline))
            async with httpx.AsyncClient(
                base_url=f"{ready['url']}/v1",
                headers={"Authorization": f"Bearer {ready['token']}"},
                timeout=300,
                trust_env=False,
            ) as client:
                yield Http(client)
        finally:
            server.terminate()
