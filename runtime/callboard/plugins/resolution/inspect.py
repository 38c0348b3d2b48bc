"""Inspects a trusted marketplace's Python through `Inspector` actors in disposable nodes."""

import os
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from callboard_actors.agents.agent import AgentSpec
from callboard_actors.core import Node, Ref, System
from callboard_actors.protocol.specs import Problem
from callboard_bus import CallboardError

from ..records import Marketplace, PluginError, PluginRecord
from ..store.requirements import with_dependencies
from .inspector import DescribeAgents, DescribedAgents, DescribePlugin, Inspector, describe

TIME_LIMIT = 60.0
"""The time, in seconds, within which one plugin or one agent file must be imported."""

Ask = Callable[[DescribePlugin | DescribeAgents], Awaitable[Any]]


async def describe_marketplace(system: System, marketplace: Marketplace) -> Marketplace:
    """Return the marketplace with the declarations of its Python added.

    A plugin that crashes or hangs its node gets an error, and the other plugins get a new node.
    """
    node = _DisposableNode(system)
    try:
        return await _describe(marketplace, node.ask)
    finally:
        await node.discard()


async def describe_built_in(marketplace: Marketplace) -> Marketplace:
    """Inspect the built-in marketplace. It is Callboard's own code, so it needs no node."""

    async def in_process(message: DescribePlugin | DescribeAgents) -> Any:
        return describe(message)

    return await _describe(marketplace, in_process)


async def _describe(marketplace: Marketplace, ask: Ask) -> Marketplace:
    plugins = [await _describe_plugin(marketplace.root, p, ask) for p in marketplace.plugins]
    agents: dict[str, AgentSpec] = {}
    files: dict[str, str] = {}
    problems = list(marketplace.problems)
    for file in marketplace.agent_files:
        try:
            found = await ask(DescribeAgents(marketplace=marketplace.root, file=file))
        except CallboardError as error:
            found = DescribedAgents(problems=(_load_failed(file, error),))
        problems += found.problems
        for agent in found.agents:
            if agent.id in agents:
                message = f"{file}: another agent already has the id {agent.id!r}. Change one."
                problems.append(Problem(code="file_invalid", file=file, message=message))
            else:
                agents[agent.id], files[agent.id] = agent, file
    described = {
        "plugins": tuple(plugins),
        "agents": tuple(agents.values()),
        "file_of_agent": files,
        "problems": tuple(problems),
    }
    return marketplace.model_copy(update=described)


async def _describe_plugin(marketplace: str, plugin: PluginRecord, ask: Ask) -> PluginRecord:
    if plugin.requirements:
        plugin = await with_dependencies(plugin, marketplace)
    if not plugin.python:
        return plugin
    try:
        described: PluginRecord = await ask(DescribePlugin(marketplace=marketplace, plugin=plugin))
    except CallboardError as error:
        problem = _load_failed(os.path.relpath(plugin.root, marketplace), error)
        return plugin.model_copy(update={"errors": (*plugin.errors, problem)})
    return described


def _load_failed(file: str, error: CallboardError) -> Problem:
    hint = "Move that work from the top of its files into functions, then update and trust it."
    message = f"{file}: importing its Python did not finish: {error}. {hint}"
    return Problem(code="plugin_load_failed", file=file, message=message)


class _DisposableNode:
    """A node that starts on first use. A plugin with its own dependencies gets its own node."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._node: Node | None = None
        self._inspector: Ref[DescribePlugin | DescribeAgents] | None = None
        self._site = ""

    async def ask(self, message: DescribePlugin | DescribeAgents) -> Any:
        site = message.plugin.site if isinstance(message, DescribePlugin) else ""
        if site != self._site:
            await self.discard()
            self._site = site
        if self._inspector is None:
            self._node = Node(name=f"describe-{uuid.uuid4().hex[:8]}")
            self._inspector = await self._system.spawn(
                Inspector, node=self._node, restart="temporary"
            )
        try:
            with trio.move_on_after(TIME_LIMIT):
                return await self._inspector.ask(message)
            raise PluginError.of("plugin_load_failed", f"it was stopped after {TIME_LIMIT:g} s")
        except CallboardError:
            await self.discard()
            raise

    async def discard(self) -> None:
        node, self._node, self._inspector = self._node, None, None
        if node:
            with trio.move_on_after(10, shield=True):
                await self._system.stop_node(node)
