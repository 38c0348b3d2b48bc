"""Checks that a pack has members and nothing else, and that only a pack has members.

This runs after inspection, because both the manifest and the Python can declare them.
"""

import os

from callboard_actors.protocol.specs import Problem

from ..records import Marketplace, PluginRecord


def check_packs(marketplace: Marketplace) -> Marketplace:
    """Return the marketplace with an error on each plugin that misuses `pack` or `members`."""
    plugins = tuple(_check_pack(plugin, marketplace.root) for plugin in marketplace.plugins)
    return marketplace.model_copy(update={"plugins": plugins})


def _check_pack(plugin: PluginRecord, marketplace: str) -> PluginRecord:
    text = plugin.skills or plugin.fragments or plugin.commands or plugin.catalogs
    code = plugin.tools or plugin.servers or plugin.hooks or plugin.flows or plugin.subagents
    if plugin.pack and not plugin.members:
        message = "a pack must list other plugins. Give it `members`."
    elif plugin.pack and (text or code):
        message = "a pack can contain only its `members`. Move the rest into one of them."
    elif plugin.members and not plugin.pack:
        message = 'only a pack can have `members`. Set "kind": "pack", or use `requires`.'
    else:
        return plugin
    file = os.path.relpath(f"{plugin.root}/plugin.json", marketplace)
    problem = Problem(code="pack_invalid", file=file, message=f"{file}: {message}")
    return plugin.model_copy(update={"errors": (*plugin.errors, problem)})
