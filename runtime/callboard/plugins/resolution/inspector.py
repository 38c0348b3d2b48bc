"""The `Inspector` actor, which imports a plugin's Python and records what it declares.

Importing runs the plugin's code, so it happens in a disposable node and only after the plugin is
trusted. If a file cannot be imported, only its own declarations are lost. The exception is a file
of hooks: the whole plugin is then unusable, because a missing guard would let every call through.
"""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import trio
from pydantic import ValidationError

from callboard_actors.agents.agent import Agent, AgentSpec, Pack, Plugin, PromptFile, Subagent
from callboard_actors.core import SystemActor, handler
from callboard_actors.execution.loader import PRIVATE, load_module
from callboard_actors.flows.flow import Flow, flow_spec
from callboard_actors.hooks.hook import declared_hook
from callboard_actors.protocol.specs import Code, Problem
from callboard_actors.tools.tool import NativeTool, declared_tool
from callboard_bus import Data, Message

from ..formats.folder import Folder, InvalidFile, explain
from ..formats.tool_names import FLUX_NAMES
from ..records import EXTENSION, FOLDER_MARKETPLACES, PluginRecord, SubagentRecord

_FATAL = ("plugin_declaration_conflict", "prompt_file_missing")


class DescribedAgents(Data):
    """The agents that one file declares, and the problems found in it."""

    agents: tuple[AgentSpec, ...] = ()
    problems: tuple[Problem, ...] = ()


class DescribePlugin(Message[PluginRecord]):
    """Asks for a plugin's record with the declarations of its Python added."""

    marketplace: str
    plugin: PluginRecord


class DescribeAgents(Message[DescribedAgents]):
    """Asks for the agents that one file declares."""

    marketplace: str
    file: str


class Inspector(SystemActor):
    """Imports plugin code in its node, and replies with the declarations."""

    kind = "describer"

    @handler
    async def describe(
        self, message: DescribePlugin | DescribeAgents
    ) -> PluginRecord | DescribedAgents:
        # Import in a thread, as tool hosts do. Anything that the code prints goes to standard
        # error, so that it does not mix with a command's output.
        with redirect_stdout(sys.stderr):
            return await trio.to_thread.run_sync(describe, message, abandon_on_cancel=True)


def describe(message: DescribePlugin | DescribeAgents) -> PluginRecord | DescribedAgents:
    if isinstance(message, DescribeAgents):
        return _describe_agents(Path(message.marketplace), message.file)
    folder = Folder(Path(message.plugin.root), Path(message.marketplace))
    return _PluginDescription(folder, message.plugin).finish()


def _describe_agents(root: Path, file: str) -> DescribedAgents:
    folder = Folder(root, root)
    agents = []
    with _importing(folder, file):
        module = _import(folder, file, "")
        for value in dict.fromkeys(v for v in vars(module).values() if _is_subclass(v, Agent)):
            if value.__module__ == module.__name__ and vars(value).get("id"):
                with _importing(folder, file):
                    spec = value.spec()
                    agents.append(AgentSpec.model_validate_json(spec.model_dump_json()))
                    _report_unknown(folder, file, value, Agent, spec.requires, spec.prefers)
    return DescribedAgents(agents=tuple(agents), problems=tuple(folder.problems))


class _PluginDescription:
    """Builds a plugin's record from the top-level values of its Python files."""

    def __init__(self, folder: Folder, plugin: PluginRecord) -> None:
        self.folder, self.plugin = folder, plugin
        self.errors = list(plugin.errors)
        self.seen: set[int] = set()

    def finish(self) -> PluginRecord:
        for file in self.plugin.python:
            with _importing(self.folder, file):
                for name, value in list(vars(_import(self.folder, file, self.plugin.site)).items()):
                    if id(value) not in self.seen:  # One file may import what another declares.
                        with _importing(self.folder, file):
                            self.add(file, name, value)
        warnings = list(self.plugin.warnings)
        for problem in self.folder.problems:
            is_guard = f"{EXTENSION}/hooks/" in problem.file and problem.code != "unknown_key"
            (self.errors if is_guard or problem.code in _FATAL else warnings).append(problem)
        return self.plugin.model_copy(update={"errors": (*self.errors,), "warnings": (*warnings,)})

    def add(self, file: str, name: str, value: Any) -> None:
        plugin = self.plugin
        code = Code(root=plugin.root, file=file, name=name, site=plugin.site)
        warnings: tuple[str, ...] = ()
        if tool := declared_tool(value):
            self.update(tools=(*plugin.tools, tool.spec(code, plugin.id)))
            warnings = tool.warnings
        elif hook := declared_hook(value):
            self.update(hooks=(*plugin.hooks, hook.spec(code, plugin.id)))
            warnings = hook.warnings
        elif isinstance(value, NativeTool):
            self.update(native_tools=(*plugin.native_tools, value.name))
            warnings = value.warnings
        elif isinstance(value, list | tuple) and not name.startswith("_"):
            for item in value:  # These two kinds are found without a variable name.
                if isinstance(item, NativeTool | Subagent) and id(item) not in self.seen:
                    self.add(file, name, item)
        elif isinstance(value, Subagent):
            self.add_subagent(file, value)
        elif _is_subclass(value, Flow) and _is_runnable(value):
            self.update(flows=(*plugin.flows, flow_spec(value, code, plugin.id)))
        elif isinstance(value, Plugin) or _is_subclass(value, Plugin):
            self.add_declaration(file, value)
        elif plugin.marketplace in FOLDER_MARKETPLACES and (
            updated := _from_project(value, code, plugin)
        ):
            self.plugin = updated
        else:
            return
        self.seen.add(id(value))
        for warning in warnings:
            self.folder.report("unknown_key", file, warning)

    def update(self, **fields: Any) -> None:
        self.plugin = self.plugin.model_copy(update=fields)

    def add_subagent(self, file: str, subagent: Subagent) -> None:
        self.folder.report_unknown(file, "keyword", subagent.model_extra or ())
        fields = subagent.model_dump(include=set(Subagent.model_fields), exclude={"prompt"})
        if subagent.tools:
            fields["tools"] = [FLUX_NAMES.get(name, name) for name in subagent.tools]
        outputs = subagent.structured_outputs or {}
        fields["structured_outputs"] = {name: True for name in outputs if outputs[name]}
        prompt = subagent.prompt
        if isinstance(prompt, PromptFile):
            path, prompt = f"{EXTENSION}/{prompt.path}", ""
            with self.folder.catching_errors(
                "prompt_file_missing", path, f"{subagent.id}'s prompt: "
            ):
                prompt = self.folder.markdown(path, lenient=True)[1]
        record = SubagentRecord(declared=Subagent(prompt=prompt, **fields))
        self.update(subagents=(*self.plugin.subagents, record))

    def add_declaration(self, file: str, declared: Any) -> None:
        """Merge `plugin.py`'s fields. They may add to `plugin.json`, but not contradict it."""
        is_pack = isinstance(declared, Pack) or _is_subclass(declared, Pack)
        given = {
            key: value
            for key in ("id", "version", "requires", "members", "model", "prefers")
            if (value := getattr(declared, key, None))
        }
        checked = PluginRecord.model_validate({"id": "", "marketplace": "", **given})
        _report_unknown(self.folder, file, declared, Pack, checked.model, checked.prefers)
        for key in given:
            in_python, in_manifest = getattr(checked, key), getattr(self.plugin, key)
            if not in_manifest:
                self.update(**{key: in_python}, pack=self.plugin.pack or is_pack)
            elif (
                (set(in_python) != set(in_manifest))
                if isinstance(in_python, tuple)
                else in_python != in_manifest
            ):
                message = (
                    f"`{key}` is {in_python!r} but {in_manifest!r} in plugin.json. Make them agree."
                )
                self.folder.report("plugin_declaration_conflict", file, message)


def _from_project(value: object, code: Code, plugin: PluginRecord) -> PluginRecord | None:
    from ..formats.project.class_tool import declared_by

    return declared_by(value, code, plugin)


def _is_subclass(value: object, base: type) -> bool:
    return isinstance(value, type) and value is not base and base in value.__mro__


def _is_runnable(flow: type[Flow]) -> bool:
    """Return False for a shared base class of flows, and for a flow that is only imported."""
    if vars(flow).get("id"):
        return True
    return flow.__module__.startswith(PRIVATE) and not flow.id and flow.forward is not Flow.forward


def _report_unknown(folder: Folder, file: str, declared: Any, base: type, *parts: Any) -> None:
    names = [name for name in vars(declared) if name[0] != "_" and not hasattr(base, name)]
    names += [name for part in parts if part for name in part.model_extra]
    folder.report_unknown(file, "attribute", names)


def _import(folder: Folder, file: str, site: str) -> ModuleType:
    folder.path(file)
    return load_module(Code(root=str(folder.root), file=file, name="", site=site))


@contextmanager
def _importing(folder: Folder, file: str) -> Iterator[None]:
    """Record any exception in the block as a problem of `file`."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("clio_agent", "dspy"):
            hint = "Of CLIO, only clio_agent.sdk and clio_agent.flows.outcomes are provided."
            folder.report("import_unsupported", file, f"it imports {error.name}. {hint}")
        elif package.startswith("_callboard"):
            missing = (error.name or "").partition(".")[2]
            folder.report(
                "file_invalid", file, f"it imports {missing}, which does not exist. Add it."
            )
        else:
            hint = "Add its package to the plugin's requirements.txt, then update and trust it."
            folder.report("dependency_missing", file, f"it imports {error.name}. {hint}")
    except InvalidFile as error:
        folder.report("file_invalid", file, str(error))
    except BaseException as error:  # This includes a top-level `sys.exit()`.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(folder.root / file)]
        where = f"line {lines[-1]} raised" if lines else "it raised"
        cause = explain(error) if isinstance(error, ValidationError) else f"{error}. Correct that."
        folder.report("file_invalid", file, f"{where} {type(error).__name__}: {cause[:2000]}")
