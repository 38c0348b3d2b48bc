"""The server's life: listen, go on with unfinished work, and answer until cancelled."""

import errno
import os
import socket
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import hypercorn.trio
import trio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..client.error_codes import UsageError
from ..client.options import RunOptions
from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..plugins.resolution.loader import Loader
from ..plugins.store.snapshots import Leases
from . import recovery
from .app import application
from .mailbox_stats import MailboxStats
from .service import Service

USUAL_PORT = 7420


def listen(host: str, port: int | None) -> socket.socket:
    """With no `port`, the usual one, or any if that is taken. Raises `UsageError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(host, 0)
        message = f"Cannot listen on {host}: {error.strerror}. Name another --port or --host."
        raise UsageError("listen_failed", message) from None


async def serve(
    runtime: Runtime,
    listener: socket.socket,
    *,
    token: str,
    hosts: Iterable[str],
    defaults: RunOptions,
    folders: tuple[str, ...],
    on_ready: Callable[[list[str]], None],
) -> None:
    """`on_ready` is given the tasks that were resumed. Wrong defaults raise before that."""
    with Leases() as leases:
        async with trio.open_nursery() as nursery:
            loader, backlogs = (
                Loader(client_of(runtime).system, leases),
                MailboxStats(client_of(runtime).system, nursery),
            )
            service = Service(runtime, defaults, folders, loader, backlogs)
            request = await service.request_for({})
            if request.agent or request.add or request.remove:
                await service.resolution(request)
            await service.library()
            resumed = await recovery.resume_all(runtime)
            config = hypercorn.Config()
            config.bind = [f"fd://{os.dup(listener.fileno())}"]
            config.loglevel, config.include_server_header = "WARNING", False
            app: Any = _abandoning_writes(application(service, token, hosts), nursery)
            await nursery.start(partial(hypercorn.trio.serve, app, config, mode="asgi"))
            on_ready(resumed)


def _abandoning_writes(app: ASGIApp, nursery: trio.Nursery) -> ASGIApp:
    """Hypercorn shields each write, so a reader that has stalled would keep the server from ending.

    Here a write has a task of its own. The request can then be cancelled, which closes its socket,
    and that ends the write.
    """

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_apart(message: Message) -> None:
            sent, errors = trio.Event(), list[Exception]()

            async def write() -> None:
                try:
                    await send(message)
                except Exception as error:
                    errors.append(error)
                sent.set()

            nursery.start_soon(write)
            await sent.wait()
            if errors:
                raise errors[0]

        await app(scope, receive, send_apart)

    return wrapped
