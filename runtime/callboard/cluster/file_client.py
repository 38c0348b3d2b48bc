"""A node on a joined machine, and its line to the supervisor's files.

Imports, `File.path` and `ctx.workspace` are synchronous, and may be used on any thread, the node's
own loop included. So the line is a second link, served by a thread of its own.

A joined machine's copies of the supervisor's snapshots and files. Every method may block.

Nothing that arrives is used until its checksum, worked out here, is the one that was asked for.
"""

from __future__ import annotations

import builtins
import os
import secrets
import signal
import tarfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio

from callboard_actors.config import file_store, remote
from callboard_actors.core import Node, System
from callboard_actors.protocol.specs import Code
from callboard_bus import LinkLost, Message, Undelivered

from ..plugins.store.requirements import install, site_folder
from ..plugins.store.snapshots import Leases, scratch_folder, snapshot_folder
from .messages import (
    CHUNK,
    DEPOT,
    CallFunction,
    ClusterError,
    FindSnapshot,
    HasFile,
    ReadFile,
    ReadSnapshot,
    Returned,
    WriteFile,
)

if TYPE_CHECKING:
    from callboard_actors.protocol.chat import Model

    from .model_proxy import ModelProxyClient


class FileCache:
    def __init__(self, ask: Callable[[Message[Any]], Any]) -> None:
        self._ask = ask
        self._leases = Leases()
        self._paths: dict[str, str] = {}
        self._sites: dict[str, str] = {"": ""}
        self._fetching, self._installing = threading.Lock(), threading.Lock()

    def close(self) -> None:
        self._leases.close()

    def snapshot(self, checksum: str) -> Path:
        """The folder of a snapshot, fetched if this machine does not have it."""
        with self._fetching, ExitStack() as stack:
            if not self._leases.hold(checksum):
                scratch = scratch_folder(stack)
                self._download(ReadSnapshot, checksum, scratch / "archive")
                with tarfile.open(scratch / "archive") as tar:
                    tar.extractall(scratch, filter="tar")
                if (found := self._leases.take(scratch / "snapshot")) != checksum:
                    raise ClusterError(
                        f"the snapshot {checksum} arrived as {found}: it has been changed on the "
                        "supervisor's machine. Delete it there, and install its plugins again"
                    )
        return snapshot_folder(checksum)

    def path(self, path: str) -> str:
        if path not in self._paths:
            place = self._ask(FindSnapshot(path=path))
            inside = Path(path).relative_to(place.root)
            self._paths[path] = str(self.snapshot(place.checksum) / inside)
        return self._paths[path]

    def code(self, code: Code) -> Code:
        root = self.path(code.root)
        if code.site not in self._sites:
            with self._installing:
                self._sites[code.site] = _install(Path(root), Path(code.site).name)
        return code.model_copy(update={"root": root, "site": self._sites[code.site]})

    def fetch_file(self, checksum: str) -> None:
        if self._ask(HasFile(checksum=checksum)):
            draft = file_store.new_temporary_file()
            try:
                self._download(ReadFile, checksum, draft)
                file_store.store_file(draft, checksum)
            finally:
                draft.unlink(missing_ok=True)

    def send_file(self, checksum: str) -> None:
        if not self._ask(HasFile(checksum=checksum)):
            piece = partial(WriteFile, upload=secrets.token_hex(8), checksum=checksum)
            with file_store.stored_path(checksum).open("rb") as file:
                while data := file.read(CHUNK):
                    self._ask(piece(data=data))
            self._ask(piece(data=b""))

    def _download(self, read: type[ReadFile | ReadSnapshot], checksum: str, target: Path) -> None:
        with target.open("wb") as file:
            while data := self._ask(read(checksum=checksum, offset=file.tell())):
                file.write(data)


def _install(root: Path, name: str) -> str:
    """A plugin's requirements, installed for this machine's own interpreter and platform."""
    site = site_folder(name)
    if not site.is_dir():
        with ThreadPoolExecutor(1) as thread:  # This one may be running a trio loop already.
            if failure := thread.submit(trio.run, install, root, site).result():
                raise ClusterError(f"{root}/requirements.txt could not be installed: {failure}")
    return str(site)


class JoinedSystem(System):
    ignores_sigterm = True

    def __init__(self, local: Node, nodes: list[Node]) -> None:
        super().__init__(local, nodes)
        remote.remote = RemoteServices(self)
        os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))


class RemoteServices(FileCache):
    def __init__(self, system: System) -> None:
        super().__init__(BlockingClient(system).ask)
        self._system = system
        self._relay: ModelProxyClient | None = None

    def call(self, function: Callable[..., remote.Value], *arguments: Any) -> remote.Value:
        node, name = self._system.address, function.__name__
        returned: Returned = self._ask(
            CallFunction(node=node, function=name, arguments=list(arguments))
        )
        if returned.raised:
            raise getattr(builtins, returned.raised, OSError)(returned.value)
        value: remote.Value = returned.value
        return value

    def model(self, name: str) -> Model | None:
        from .model_proxy import ModelProxyClient, is_defined_here

        if is_defined_here(name):
            return None
        self._relay = self._relay or ModelProxyClient(self._system)
        return self._relay.model(name)

    def context_window(self, name: str, configured: int | None = None) -> int:
        from callboard_actors.models.names import context_window

        from .model_proxy import is_defined_here

        given = name, configured
        here = is_defined_here(name)
        return context_window(*given) if here else self.call(context_window, *given)


class BlockingClient:
    """Blocking asks of the depot. If the link breaks the node ends, as it does for its first."""

    def __init__(self, node: System) -> None:
        self._node = node
        self._opening = threading.Lock()
        self._start: Future[Callable[..., None]] = Future()

    def ask(self, message: Message[Any]) -> Any:
        if self._opening.acquire(blocking=False):
            threading.Thread(target=trio.run, args=[self._serve], daemon=True).start()
        reply: Future[Any] = Future()
        self._start.result()(message, reply)
        return reply.result()

    async def _serve(self) -> None:
        address, system = self._node.supervisor.address, System(Node(name="line"), [])

        async def carry(message: Message[Any], reply: Future[Any]) -> None:
            try:
                reply.set_result(await link.ask(DEPOT, message))
            except (LinkLost, Undelivered):
                system.supervisor_lost.set()  # An error would be recorded as the flow's own.
            except Exception as error:
                reply.set_exception(error)

        def start(message: Message[Any], reply: Future[Any]) -> None:
            system.local_node.nursery.start_soon(carry, message, reply)

        try:
            async with system.online(supervisor=address, credential=self._node.bus.credential):
                link, loop = system.bus.link(address), trio.lowlevel.current_trio_token()
                self._start.set_result(lambda *ask: loop.run_sync_soon(start, *ask))
                await system.supervisor_lost.wait()
        finally:
            os._exit(1)
