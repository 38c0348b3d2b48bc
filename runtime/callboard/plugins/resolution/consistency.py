"""Checks that need a plugin's manifest and its Python together."""

import os

from callboard_actors.protocol.specs import Problem

from ..records import Marketplace, PluginRecord


def checked(marketplace: Marketplace) -> Marketplace:
    plugins = tuple(_checked(plugin, marketplace.root) for plugin in marketplace.plugins)
    return marketplace.model_copy(update={"plugins": plugins})


def _checked(plugin: PluginRecord, marketplace: str) -> PluginRecord:
    text = plugin.skills or plugin.fragments or plugin.commands or plugin.catalogs
    code = plugin.tools or plugin.servers or plugin.hooks or plugin.flows or plugin.subagents
    if plugin.pack and not plugin.members:
        fault = "a pack lists other plugins. Give it `members`."
    elif plugin.pack and (text or code):
        fault = "a pack holds nothing but its `members`. Move the rest into one of them."
    elif plugin.members and not plugin.pack:
        fault = 'only a pack has `members`. Set "kind": "pack", or use `requires`.'
    else:
        return plugin
    file = os.path.relpath(f"{plugin.root}/plugin.json", marketplace)
    problem = Problem(code="pack_invalid", file=file, message=f"{file}: {fault}")
    return plugin.model_copy(update={"errors": (*plugin.errors, problem)})
