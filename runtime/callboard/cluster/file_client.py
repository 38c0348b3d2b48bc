"""How a node on a joined machine uses the files and functions of the supervisor's machine.

Imports, `File.path` and `ctx.workspace` are synchronous, and can be used on any thread, including
that of the node's event loop. So these requests use a second link, which has its own thread.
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
    FILE_SERVER,
    CallFunction,
    ClusterError,
    FindSnapshot,
    FunctionResult,
    HasFile,
    ReadFile,
    ReadSnapshot,
    WriteFile,
)

if TYPE_CHECKING:
    from callboard_actors.protocol.chat import Model

    from .model_proxy import ModelProxyClient


class FileCache:
    """A joined machine's copies of the supervisor's snapshots and files.

    Every method may block. A download is used only after its checksum has been verified here.
    """

    def __init__(self, ask: Callable[[Message[Any]], Any]) -> None:
        self._ask = ask
        self._leases = Leases()
        self._paths: dict[str, str] = {}
        self._sites: dict[str, str] = {"": ""}
        self._fetching, self._installing = threading.Lock(), threading.Lock()

    def close(self) -> None:
        self._leases.close()

    def snapshot(self, checksum: str) -> Path:
        """Return the folder of a snapshot, and download it first if it is missing."""
        with self._fetching, ExitStack() as stack:
            if not self._leases.hold(checksum):
                scratch = scratch_folder(stack)
                self._download(ReadSnapshot, checksum, scratch / "archive")
                with tarfile.open(scratch / "archive") as tar:
                    tar.extractall(scratch, filter="tar")
                if (found := self._leases.take(scratch / "snapshot")) != checksum:
                    raise ClusterError(
                        f"The snapshot {checksum} arrived as {found}: it has been changed on the "
                        "supervisor's machine. Delete it there, and install its plugins again."
                    )
        return snapshot_folder(checksum)

    def path(self, path: str) -> str:
        """Return the local path for a path in one of the supervisor's snapshots."""
        if path not in self._paths:
            location = self._ask(FindSnapshot(path=path))
            inside = Path(path).relative_to(location.root)
            self._paths[path] = str(self.snapshot(location.checksum) / inside)
        return self._paths[path]

    def code(self, code: Code) -> Code:
        """Return the local address of plugin code, and install its requirements if needed."""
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
            chunk = partial(WriteFile, upload=secrets.token_hex(8), checksum=checksum)
            with file_store.stored_path(checksum).open("rb") as file:
                while data := file.read(CHUNK):
                    self._ask(chunk(data=data))
            self._ask(chunk(data=b""))

    def _download(self, read: type[ReadFile | ReadSnapshot], checksum: str, target: Path) -> None:
        with target.open("wb") as file:
            while data := self._ask(read(checksum=checksum, offset=file.tell())):
                file.write(data)


def _install(root: Path, name: str) -> str:
    """Install a plugin's requirements for this machine's interpreter, and return the folder."""
    site = site_folder(name)
    if not site.is_dir():
        with ThreadPoolExecutor(1) as thread:  # This thread may already run a trio loop.
            if failure := thread.submit(trio.run, install, root, site).result():
                raise ClusterError(f"{root}/requirements.txt could not be installed: {failure}")
    return str(site)


class JoinedSystem(System):
    """The actor system of a node on a joined machine."""

    ignores_sigterm = True

    def __init__(self, local: Node, nodes: list[Node]) -> None:
        super().__init__(local, nodes)
        remote.remote = RemoteServices(self)
        os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))


class RemoteServices(FileCache):
    """A joined node's access to the files, functions and models of the supervisor's machine."""

    def __init__(self, system: System) -> None:
        super().__init__(BlockingClient(system).ask)
        self._system = system
        self._model_proxy: ModelProxyClient | None = None

    def call(self, function: Callable[..., remote.Value], *arguments: Any) -> remote.Value:
        node, name = self._system.address, function.__name__
        returned: FunctionResult = self._ask(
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
        self._model_proxy = self._model_proxy or ModelProxyClient(self._system)
        return self._model_proxy.model(name)

    def context_window(self, name: str, configured: int | None = None) -> int:
        from callboard_actors.models.names import context_window

        from .model_proxy import is_defined_here

        given = name, configured
        here = is_defined_here(name)
        return context_window(*given) if here else self.call(context_window, *given)


class BlockingClient:
    """Sends blocking requests to the file server.

    If its link breaks, the node exits, as it does when its main link breaks.
    """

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
        address, system = self._node.supervisor.address, System(Node(name="file-client"), [])

        async def forward(message: Message[Any], reply: Future[Any]) -> None:
            try:
                reply.set_result(await link.ask(FILE_SERVER, message))
            except (LinkLost, Undelivered):
                system.supervisor_lost.set()  # An error would be recorded as a flow failure.
            except Exception as error:
                reply.set_exception(error)

        def start(message: Message[Any], reply: Future[Any]) -> None:
            system.local_node.nursery.start_soon(forward, message, reply)

        try:
            async with system.online(supervisor=address, credential=self._node.bus.credential):
                link, loop = system.bus.link(address), trio.lowlevel.current_trio_token()
                self._start.set_result(lambda *ask: loop.run_sync_soon(start, *ask))
                await system.supervisor_lost.wait()
        finally:
            os._exit(1)
