"""Runs the server: listens, resumes unfinished tasks, and handles requests until cancelled."""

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
from .app import create_app
from .mailbox_stats import MailboxStats
from .service import Service

DEFAULT_PORT = 7420


def listen(host: str, port: int | None) -> socket.socket:
    """Return a listening socket. Raises `UsageError` if the address cannot be used.

    If `port` is None, this uses the default port, or any free port if that one is taken.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(host, 0)
        message = f"Cannot listen on {host}: {error.strerror}. Choose another --port or --host."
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
    """Serve requests on `listener` until cancelled.

    `on_ready` is called with the ids of the resumed tasks once requests are accepted. Invalid
    `defaults` raise an error before that.
    """
    with Leases() as leases:
        async with trio.open_nursery() as nursery:
            system = client_of(runtime).system
            loader, mailbox_stats = Loader(system, leases), MailboxStats(system, nursery)
            service = Service(runtime, defaults, folders, loader, mailbox_stats)
            request = await service.request_for({})
            if request.agent or request.add or request.remove:
                await service.resolution(request)
            await service.library()
            resumed = await recovery.resume_all(runtime)
            config = hypercorn.Config()
            config.bind = [f"fd://{os.dup(listener.fileno())}"]
            config.loglevel, config.include_server_header = "WARNING", False
            app: Any = _with_cancellable_writes(create_app(service, token, hosts), nursery)
            await nursery.start(partial(hypercorn.trio.serve, app, config, mode="asgi"))
            on_ready(resumed)


def _with_cancellable_writes(app: ASGIApp, nursery: trio.Nursery) -> ASGIApp:
    """Wrap `app` so that a request can be cancelled while it writes to a stalled client.

    Hypercorn shields each write from cancellation, so a client that stops reading would block
    shutdown. The wrapper runs each write in its own trio task. Cancelling the request closes its
    socket, which ends the write.
    """

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_task(message: Message) -> None:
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

        await app(scope, receive, send_in_task)

    return wrapped
