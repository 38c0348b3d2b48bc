"""Looks up the target of a call by name, and restricts the targets that a model may choose."""

from difflib import get_close_matches

from ..execution.loader import load
from ..protocol.specs import FlowSpec, Resolution, SubagentSpec, ToolSpec
from .errors import CallRefused, FlowTargetUnknown
from .flow import LIMITS, Flow, choice_of, code_of

Target = str | Flow | ToolSpec | SubagentSpec
"""The target of a call. After `Targets.find`, a string is `self` or `marketplace/agent`."""

_FILE_BACKED_MODELS = ("script:", "local:", "replay:")


def tool_name(subagent: SubagentSpec) -> str:
    """Return the tool name under which models and hooks see a subagent."""
    safe = (c if c.isascii() and (c.isalnum() or c in "_-") else "_" for c in subagent.id)
    return f"subagent_{''.join(safe)}"


def label_of(target: Target) -> str:
    """Return the name under which a call of `target` is recorded."""
    if isinstance(target, Flow | SubagentSpec):
        return target.id
    if isinstance(target, str | ToolSpec):
        return target if isinstance(target, str) else target.name
    raise TypeError(f"{target!r} is not a name or a Flow. To run a function, use `ctx.step`.")


class Targets:
    """The flows, subagents, tools and agents that one agent can call."""

    def __init__(self, resolution: Resolution, model: str) -> None:
        self._resolution, self._model = resolution, model
        self._named: dict[str, str | FlowSpec | ToolSpec | SubagentSpec] = {
            **{agent: agent for agent in resolution.agents},
            **{tool.alias: tool for tool in resolution.tools if tool.alias},
            **{tool_name(subagent): subagent for subagent in resolution.subagents},
            **{tool.name: tool for tool in resolution.tools},
            **{flow.id: flow for flow in resolution.flows},
            **{subagent.id: subagent for subagent in resolution.subagents},
            "self": "self",
        }

    def find(self, target: Target, model: str = "", *, by_model: bool = False) -> Target:
        """Return the target, or raise `FlowTargetUnknown`.

        With `by_model`, only the targets that the agent offers to its model are found.
        `CallRefused` is then raised if the call sets a flow's limits, or names a model that would
        read a file or start a download.
        """
        found = self._by_name(target, by_model) if isinstance(target, str) else target
        if type(found) is Flow:
            code_of(self._resolution, found.id)
        if by_model:
            options = choice_of(found).options if isinstance(found, Flow) else {}
            for name in options.keys() & LIMITS:
                raise CallRefused(f"a model may not set {name}")
            for name in {model, str(options.get("model", ""))} - {self._model}:
                if name.strip().lower().startswith(_FILE_BACKED_MODELS):
                    raise CallRefused(f"a model may not choose the model {name}")
        return found

    def check(self, target: Target, model: str = "", *, by_model: bool = False) -> None:
        """Validate a target as `find` does, and raise `CallFailed` for invalid flow options."""
        if type(found := self.find(target, model, by_model=by_model)) is Flow:
            load(code_of(self._resolution, found.id))(**choice_of(found).options)

    def _by_name(self, name: str, by_model: bool) -> Target:
        found = self._named.get(name)
        if found is None or (by_model and not _is_offered(found)):
            names = [key for key, each in self._named.items() if not by_model or _is_offered(each)]
            close = ", ".join(get_close_matches(name, names, n=3) or sorted(names)[:30])
            raise FlowTargetUnknown(
                f"there is no subagent, flow, tool or agent {name!r}. Try: {close}"
            )
        return Flow(found.id) if isinstance(found, FlowSpec) else found


def _is_offered(target: str | FlowSpec | ToolSpec | SubagentSpec) -> bool:
    if isinstance(target, SubagentSpec):
        return not target.internal
    return target == "self" if isinstance(target, str) else True
