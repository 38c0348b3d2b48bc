"""`open_runtime`, the `Runtime` that it yields, and the base class `Actor`."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Unpack

from callboard_actors.core import (
    BaseActor,
    Node,
    Ref,
    Subscription,
    Supervision,
    System,
    SystemStatus,
    open_system,
)
from callboard_actors.core.ref import Accepted, Spawned
from callboard_actors.core.system import SpawnOptions
from callboard_actors.execution.node_system import NodeSystem
from callboard_bus import Message

from ..supervisor.discovery import advertised
from .service_client import ServiceClient, client_of

if TYPE_CHECKING:
    from ..cluster.invites import Invite
    from ..cluster.provisioner import Provisioner
    from ..journal.projections import Summary
    from .conversation import Conversation
    from .options import LimitValues, RunOptions
    from .task import QuestionHandler, Result, Task


class Runtime:
    """Spawns actors, and runs tasks and conversations. Get one from `open_runtime`.

    Inside an actor, `self.runtime` is the same runtime as that actor's node sees it.

        async with callboard.open_runtime() as runtime:
            result = await runtime.run("What is 2 + 3?", model="openai:NAME")
    """

    # The task modules are imported on first use, so that a program with only actors starts quickly.

    def __init__(self, system: System) -> None:
        self._system, self._client = system, ServiceClient(system)

    @property
    def local(self) -> Node:
        """The node that this process is."""
        return self._system.local

    @property
    def nodes(self) -> list[Node]:
        """The worker nodes. Those of other machines are listed while their machine is joined."""
        return self._system.nodes

    async def spawn(
        self, cls: type[BaseActor[Spawned]] | str, *arguments: Any, **options: Unpack[SpawnOptions]
    ) -> Ref[Spawned]:
        """Start the actor `cls(*arguments)`, and return its `Ref` once it has started.

        `cls` is a class, or its name as `module:Class`. The arguments are copied like the fields
        of a message. The options are `node`, `placement`, `name`, `restart` and `supervision`.
        Raises `RemoteError` if the actor's `on_start` raises, and `NameTaken` if a live actor has
        that `name`.
        """
        return await self._system.spawn(cls, *arguments, **options)

    async def service(
        self,
        name: str,
        cls: type[BaseActor[Spawned]] | str,
        *arguments: Any,
        node: Node | None = None,
        supervision: Supervision | None = None,
    ) -> Ref[Spawned]:
        """Return the one actor called `name`. If there is none, start `cls(*arguments)` as it.

        The actor has no parent. Raises `ActorLost`, with the cause, for a short time after the
        actor has failed to start or has exceeded its restart limit.
        """
        return await self._system.service(name, cls, *arguments, node=node, supervision=supervision)

    async def lookup(self, name: str) -> Ref[Any]:
        """Return the actor called `name`. Raises `ActorLost` if there is none."""
        return await self._system.lookup(name)

    async def stop_node(self, node: Node) -> None:
        """Stop the actors of a node permanently, and end its process."""
        await self._system.stop_node(node)

    async def ps(self) -> SystemStatus:
        """List the running nodes and actors, as `callboard ps` does."""
        return await self._system.ps()

    async def publish(self, topic: str, message: Message[Any]) -> None:
        """Send `message` to every current subscriber of `topic`, without waiting for any."""
        await self._system.publish(topic, message)

    def subscribe(self, topic: str) -> Subscription:
        """Receive what is published on `topic`. A subscriber that falls behind receives a `Gap`.

        async with runtime.subscribe("prices") as messages:
            async for message in messages:
                print(message)
        """
        return self._system.subscribe(topic)

    async def run(
        self,
        task: Any,
        *,
        on_question: QuestionHandler | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Run a task, and return its result.

        It returns when the task has ended, is stopped, or cannot continue without an answer. A task
        that fails does not raise: its `Result` says why. Cancelling this call cancels the task
        permanently.

        Args:
            task: What to do, as text or JSON data.
            on_question: A plain or async function that answers each `question` event.
            options: The agent, model, tools, limits and so on. See `RunOptions`.

        Raises:
            ResolutionError: The agent cannot be run with these options.
            ModelError: The model's name or configuration is invalid.
            WrongRequest: `on_question` returned an invalid answer. The question stays open.
        """
        from .task import wait_or_cancel

        return await wait_or_cancel(await self.start(task, **options), on_question)

    async def start(self, task: Any, **options: Unpack[RunOptions]) -> Task:
        """Start a task, and return it without waiting for its result.

        `task` and `options` are as in `run`. Raises `ResolutionError` if the task cannot start.
        """
        from .task import start

        return await start(self, task, options)

    async def resume(
        self,
        id: str,
        *,
        retry_lost: bool = False,
        limits: LimitValues | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        output: Any = None,
    ) -> Task:
        """Resume a task that was stopped, was interrupted or failed. Return its top-level task.

        Args:
            id: The id of the task. Raises `UnknownTask` if no journal has it.
            retry_lost: Repeat the calls that may already have taken effect.
            limits: New values for some of the task's limits, such as `{"turns": 50}`.
            tools: The functions that the task was started with, if they cannot be imported by name.
            output: The type that the task was started with. Without it, the answer is checked
                against the type's schema and returned as plain data.
        """
        task = self.task(id)
        return await task.resume(retry_lost=retry_lost, limits=limits, tools=tools, output=output)

    def task(self, id: str) -> Task:
        """Return a handle to any task of this home, whichever process runs it."""
        from .task import Task

        return Task(self, id)

    async def tasks(self) -> list[Summary]:
        """List the top-level tasks of this home, oldest first."""
        from ..supervisor.listing import list_tasks
        from ..supervisor.messages import ListTasks

        if self.local.name == "main":  # This node can read the home, and seldom needs the service.
            return await list_tasks(self._client.request)
        return await self._client.request(ListTasks())

    async def prune(self, older_than: float = 0, *, everything: bool = False) -> list[str]:
        """Delete the finished tasks that are older than `older_than` seconds. Return their ids.

        With `everything`, also delete conversations and tasks that could be resumed.
        """
        from ..supervisor.messages import Prune

        return await self._client.request(Prune(older_than=older_than, everything=everything))

    async def open_conversation(self, key: str = "", **options: Unpack[RunOptions]) -> Conversation:
        """Open the conversation that has `key`, or create it if there is none.

        Without a key, it creates a new conversation. `options` are as in `run`. Raises
        `ResolutionError` if the agent cannot be run with them.
        """
        from .conversation import open_conversation

        return await open_conversation(self, key, options)

    async def invite(self, name: str = "") -> Invite:
        """Create an invite that lets other machines join. `name` is the name to revoke it by.

        Save it with its `write` method, and pass that file to `callboard node join`. The invite
        holds a secret key.
        """
        from ..cluster.access import invite_to

        return await invite_to(self._system, name)

    async def revoke(self, name: str) -> list[str]:
        """Revoke an invite, and disconnect every machine that joined with it.

        `name` is the name of the invite, or of a machine that used it.
        """
        from ..cluster.access import revoke

        return await revoke(name)


class Actor(BaseActor[Accepted]):
    """The base class of actors: private state, and handlers that get one message at a time.

        class Add(Message[int]):
            amount: int

        class Counter(Actor):
            total = 0

            @handler
            async def add(self, message: Add) -> int:
                self.total += message.amount
                return self.total

    If a handler raises during an ask, the asker gets a `RemoteError` and the actor continues. If
    it raises during a tell, the actor crashes. A restart makes a new instance from the same
    arguments, and that instance receives the messages that were still queued.

    To have a type checker verify what is sent to the actor, name its messages: `Actor[Add]`.
    """

    @cached_property
    def runtime(self) -> Runtime:
        """The runtime, as this actor's node sees it."""
        return self._cell.node.system.attached(Runtime)


@asynccontextmanager
async def open_runtime(
    nodes: int = 1,
    *,
    marketplaces: Iterable[str | os.PathLike[str]] = (),
    listen: str = "",
    on: str | Iterable[str] = (),
    supervision: Supervision | None = None,
    transport: Literal["ipc", "tcp"] = "ipc",
    stdout: int | None = None,
) -> AsyncIterator[Runtime]:
    """Start a supervisor in this process, and its worker nodes. Yield the `Runtime`.

    Every process ends with the block. Tasks that are unfinished then can be resumed.

        async with callboard.open_runtime(nodes=2) as runtime:
            result = await runtime.run("What is 2 + 3?")

    Args:
        nodes: The number of worker nodes.
        marketplaces: Folders whose plugins this runtime trusts.
        listen: The address at which invited machines can join, as `tcp://HOST[:PORT]`.
        on: Where to start more machines: `ssh:HOST,HOST`, `slurm`, `ray`, `ray:ADDRESS`, a
            cluster in `config.toml`, or several of these.
        supervision: The restart rules for actors that have no parent, and for agents and flows.
        transport: The kind of socket that connects the nodes of this machine.
        stdout: The file descriptor that the other nodes print to.

    Raises:
        ClusterError: A cluster in `on` cannot be started.
    """
    clusters = tuple(filter(None, [on] if isinstance(on, str) else on))
    network = None
    launching: AbstractAsyncContextManager[Provisioner | None] = nullcontext()
    if listen or clusters:
        from ..cluster.invites import network_at
        from ..cluster.membership import accept_machines
        from ..cluster.provisioner import open_provisioner
        from ..cluster.saved_options import ClusterOptions

        network, launching = network_at(listen or "*"), open_provisioner(clusters)
    if isinstance(marketplaces, str | os.PathLike):
        marketplaces = [marketplaces]
    folders = tuple(os.path.abspath(os.path.expanduser(folder)) for folder in marketplaces)
    opening = open_system(
        nodes,
        supervision=supervision,
        transport=transport,
        network=network,
        stdout=stdout,
        node_system=NodeSystem,
    )
    # Machines are released last. Their actors then stop like local ones, and are not moved.
    async with launching as provisioner, opening as system:
        runtime = system.attached(Runtime)
        client = client_of(runtime)
        with advertised(system.control_address):
            try:
                if network and provisioner:
                    client.cluster_options = ClusterOptions(
                        listen=f"tcp://{network.host}:{network.port}", on=clusters
                    )
                    await provisioner.start(accept_machines(system))
                if folders:
                    await client.start_service(folders)
                yield runtime
            finally:
                await client.close_service()
