"""What a name in a call stands for, and what a model may not name."""

from difflib import get_close_matches

from ..execution.loader import load
from ..protocol.specs import FlowSpec, Resolution, SubagentSpec, ToolSpec
from .flow import LIMITS, Flow, code_of
from .results import CallRefused, FlowTargetUnknown

Target = str | Flow | ToolSpec | SubagentSpec
"""Once it has been found, text is `self` or a `marketplace/agent`."""

_FROM_A_FILE = ("script:", "local:", "replay:")


def tool_name(subagent: SubagentSpec) -> str:
    """The name under which a model is offered a subagent, and under which hooks see it."""
    safe = (c if c.isascii() and (c.isalnum() or c in "_-") else "_" for c in subagent.id)
    return f"subagent_{''.join(safe)}"


def label_of(target: Target) -> str:
    if isinstance(target, Flow | SubagentSpec):
        return target.id
    if isinstance(target, str | ToolSpec):
        return target if isinstance(target, str) else target.name
    raise TypeError(f"{target!r} is not a name or a Flow. To run a function, use `ctx.step`")


class Targets:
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

    def find(self, target: Target, model: str = "", *, chosen: bool = False) -> Target:
        """Raises `FlowTargetUnknown`; and `CallRefused` if a model has `chosen` what it may not.

        A model reaches only what its agent offers it, lifts no flow's limits, and names no model
        that would read a file or start a download.
        """
        found = self._by_name(target, chosen) if isinstance(target, str) else target
        if type(found) is Flow:
            code_of(self._resolution, found.id)
        if chosen:
            options = found.choice.options if isinstance(found, Flow) else {}
            for name in options.keys() & LIMITS:
                raise CallRefused(f"a model may not set {name}")
            for name in {model, str(options.get("model", ""))} - {self._model}:
                if name.strip().lower().startswith(_FROM_A_FILE):
                    raise CallRefused(f"a model may not choose the model {name}")
        return found

    def check(self, target: Target, model: str = "", *, chosen: bool = False) -> None:
        """Like `find`, and raises `CallFailed` for a flow's wrong options, before it starts."""
        if type(found := self.find(target, model, chosen=chosen)) is Flow:
            load(code_of(self._resolution, found.id))(**found.choice.options)

    def _by_name(self, name: str, chosen: bool) -> Target:
        found = self._named.get(name)
        if found is None or (chosen and not _is_offered(found)):
            names = [key for key, each in self._named.items() if not chosen or _is_offered(each)]
            close = ", ".join(get_close_matches(name, names, n=3) or sorted(names)[:30])
            raise FlowTargetUnknown(
                f"there is no subagent, flow, tool or agent {name!r}. Try: {close}"
            )
        return Flow(found.id) if isinstance(found, FlowSpec) else found


def _is_offered(target: str | FlowSpec | ToolSpec | SubagentSpec) -> bool:
    if isinstance(target, SubagentSpec):
        return not target.internal
    return target == "self" if isinstance(target, str) else True
