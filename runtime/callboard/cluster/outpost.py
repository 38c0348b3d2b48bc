"""A node on a joined machine, and its line to the supervisor's files.

Imports, `File.path` and `ctx.workspace` are synchronous, and may be used on any thread, the node's
own loop included. So the line is a second link, served by a thread of its own.
"""

from __future__ import annotations

import builtins
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from callboard_actors.core import Node, System
from callboard_actors.machine import edge
from callboard_bus import LinkLost, Message, Undelivered

from .messages import DEPOT, Call, Returned
from .mirror import Mirror

if TYPE_CHECKING:
    from callboard_actors.models.chat import Model

    from .gateway import Relay


class JoinedSystem(System):
    outlasts_sigterm = True

    def __init__(self, local: Node, nodes: list[Node]) -> None:
        super().__init__(local, nodes)
        edge.remote = Outpost(self)
        os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))


class Outpost(Mirror):
    def __init__(self, system: System) -> None:
        super().__init__(Line(system).ask)
        self._system = system
        self._relay: Relay | None = None

    def call(self, function: Callable[..., edge.Value], *arguments: Any) -> edge.Value:
        node, name = self._system.address, function.__name__
        returned: Returned = self._ask(Call(node=node, function=name, arguments=list(arguments)))
        if returned.raised:
            raise getattr(builtins, returned.raised, OSError)(returned.value)
        value: edge.Value = returned.value
        return value

    def model(self, name: str) -> Model | None:
        from .gateway import Relay, is_defined_here

        if is_defined_here(name):
            return None
        self._relay = self._relay or Relay(self._system)
        return self._relay.model(name)

    def context_window(self, name: str, configured: int | None = None) -> int:
        from callboard_actors.models.names import context_window

        from .gateway import is_defined_here

        given = name, configured
        here = is_defined_here(name)
        return context_window(*given) if here else self.call(context_window, *given)


class Line:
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
            system.host.nursery.start_soon(carry, message, reply)

        try:
            async with system.online(supervisor=address, credential=self._node.bus.credential):
                link, loop = system.bus.link(address), trio.lowlevel.current_trio_token()
                self._start.set_result(lambda *ask: loop.run_sync_soon(start, *ask))
                await system.supervisor_lost.wait()
        finally:
            os._exit(1)
