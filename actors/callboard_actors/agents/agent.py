"""The classes with which authors declare agents, plugins, packs and subagents.

CLIO's format is still growing, so an unknown keyword never fails the import. It is kept, and
reported as a warning when the file is inspected.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt, PositiveFloat

from callboard_bus import Data

from ..protocol.specs import FlowChoice


class Requires(Data, extra="allow"):
    """The capabilities that a model must have. A model that is known to lack one is rejected.

    requires = Requires(tool_calling=True, context_tokens=32_000)
    """

    tool_calling: bool = False
    vision: bool = False
    context_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None


class Prefers(Data, extra="allow"):
    """The model to use when the caller names none. A preference never blocks a run.

    prefers = Prefers(model="lab:small", effort="low")
    """

    model: str | None = None
    provider: str | None = None
    effort: str | None = None
    role: str | None = None


class AgentSpec(Data):
    """The attributes of an `Agent` class as immutable data."""

    id: str
    version: str = "0.0.0"
    name: str = ""
    role: str = ""
    description: str = ""
    plugins: tuple[str, ...] = ("core",)
    flow: FlowChoice = FlowChoice()
    requires: Requires = Requires()
    prefers: Prefers = Prefers()
    bare: bool = False

    @property
    def checksum(self) -> str:
        """A SHA-256 digest of all the attributes, which changes whenever one of them does."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class Agent:
    """The base class of agents. An agent's tools, prompts and flows all come from its plugins.

    Subclass it in a marketplace's `agents/` folder:

        class Analyst(Agent):
            id = "analyst"
            plugins = ["core", "memory", "spectra"]
    """

    id: ClassVar[str] = ""
    """The name by which the agent is selected, as in `marketplace/id`."""
    version: ClassVar[str] = "0.0.0"
    name: ClassVar[str] = ""
    """The name that is displayed. It defaults to `id`."""
    role: ClassVar[str] = ""
    description: ClassVar[str] = ""
    """What the agent does. It defaults to the first line of the class's docstring."""
    plugins: ClassVar[list[str]] = ["core", "memory"]
    """The ids of its plugins. A subclass's list replaces this one, and must include `core`."""
    flow: ClassVar[Any] = "react"
    """The flow that the agent runs: an id, or `Flow("id", option=...)`."""
    requires: ClassVar[Requires] = Requires()
    """The capabilities that the agent's model must have."""
    prefers: ClassVar[Prefers] = Prefers()
    """The model to use when the caller names none."""
    bare: ClassVar[bool] = False
    """If True, the model receives no prompt and no tools."""

    @classmethod
    def spec(cls) -> AgentSpec:
        """Return the attributes as data. Raises `ValueError` if one has the wrong type."""
        values = {field: getattr(cls, field) for field in AgentSpec.model_fields}
        values["name"] = cls.name or cls.id
        values["description"] = cls.description or (cls.__doc__ or "").strip().partition("\n")[0]
        values["flow"] = _choice(cls.flow)
        return AgentSpec(**values)


class Plugin:
    """A plugin's declaration in `plugin.py`, which repeats or adds to `plugin.json`.

    Write a subclass or an instance:

        plugin = Plugin("spectra", requires=["core"])
    """

    id: str = ""
    version: str = ""
    requires: Sequence[str] = ()
    """The ids of the plugins that this plugin needs."""
    model: Requires | None = None
    """The capabilities that a model must have to use this plugin."""
    prefers: Prefers | None = None

    def __init__(self, id: str = "", **attributes: Any) -> None:
        vars(self).update(attributes, id=id or self.id)


class Pack(Plugin):
    """A plugin that contains only a list of other plugins.

    pack = Pack("lab", members=["spectra", "samples"])
    """

    members: Sequence[str] = ()

    def __init__(self, id: str = "", members: Sequence[str] = (), **attributes: Any) -> None:
        super().__init__(id, members=members or self.members, **attributes)


@dataclass(frozen=True)
class PromptFile:
    """A prompt that is stored in a file. `path` is relative to the plugin's `ai.iowarp.clio/`."""

    path: str


class Subagent(Data, extra="allow"):
    """A specialist with its own prompt and tools, to which an agent delegates work.

    Raises `ValueError` if an option has the wrong type.

        checker = Subagent("checker", "Check each figure.", description="Checks figures.")
    """

    id: str
    prompt: str | PromptFile = ""
    description: str = ""
    """What the subagent does. The delegating model reads this."""
    plugins: tuple[str, ...] = ()
    """The plugins that it has in addition to `core` and the plugin that declares it."""
    tools: tuple[str, ...] | None = None
    """The tools that it may call besides those of `core`. None allows all its plugins' tools."""
    prefers: Prefers | None = None
    flow: FlowChoice = FlowChoice()
    max_iters: NonNegativeInt | None = None
    """The maximum number of model turns for each task."""
    structured_outputs: Mapping[str, Any] | None = None
    """The outputs, by name, that it returns in addition to its answer."""
    internal: bool = False
    """If True, flows can call it, but it is not offered to a model."""
    derive: Literal["", "caller"] | None = None
    """With "caller", it takes the plugins of the agent that delegates to it."""
    effects: Literal["", "read", "write"] | None = None
    """With "read", it and its descendants have only read-only tools."""
    timeout: PositiveFloat | None = None
    """The number of seconds after which a call of it fails."""
    placement: str = ""
    """The node that runs it."""

    def __init__(self, id: str, prompt: str | PromptFile = "", **options: Any) -> None:
        options["flow"] = _choice(options.get("flow") or "react")
        super().__init__(**options | {"id": id, "prompt": prompt})


def _choice(flow: Any) -> Any:
    """Convert a flow's id, class or instance to a `FlowChoice`."""
    if isinstance(flow, str):
        return FlowChoice(id=flow)
    if isinstance(flow, type):
        return FlowChoice(id=getattr(flow, "id", flow.__name__))
    from ..flows.flow import Flow, choice_of  # Imported late, because it loads the actor system.

    return choice_of(flow) if isinstance(flow, Flow) else flow
