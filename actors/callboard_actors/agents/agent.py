"""How authors declare agents, plugins, packs and subagents.

CLIO's format is still growing, so a keyword that is not known here is kept, and
reported when the file is described. It never fails the import.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt, PositiveFloat

from callboard_bus import Data

from ..protocol.specs import FlowChoice


class Requires(Data, extra="allow"):
    """What a model must offer. Resolution fails with a model that is known to fall short."""

    tool_calling: bool = False
    vision: bool = False
    context_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None


class Prefers(Data, extra="allow"):
    """The model to use when the caller names none. A preference never blocks a run."""

    model: str | None = None
    provider: str | None = None
    effort: str | None = None
    role: str | None = None


class AgentSpec(Data):
    """An agent class, frozen."""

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
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class Agent:
    """A name, a role and a list of plugins. Everything that an agent can do comes from those."""

    id: ClassVar[str] = ""
    version: ClassVar[str] = "0.0.0"
    name: ClassVar[str] = ""
    role: ClassVar[str] = ""
    description: ClassVar[str] = ""
    """By default, the first line of the class's docstring."""
    plugins: ClassVar[list[str]] = ["core", "memory"]
    """A subclass's list replaces this one, and must keep `core`."""
    flow: ClassVar[Any] = "react"
    """A flow's id, or `Flow("id", option=...)`."""
    requires: ClassVar[Requires] = Requires()
    prefers: ClassVar[Prefers] = Prefers()
    bare: ClassVar[bool] = False
    """The model gets no prompt and no tools."""

    @classmethod
    def spec(cls) -> AgentSpec:
        """The frozen description. Raises ValueError for an attribute of the wrong type."""
        values = {field: getattr(cls, field) for field in AgentSpec.model_fields}
        values["name"] = cls.name or cls.id
        values["description"] = cls.description or (cls.__doc__ or "").strip().partition("\n")[0]
        values["flow"] = _choice(cls.flow)
        return AgentSpec(**values)


class Plugin:
    """Repeats or adds to `plugin.json`, in `plugin.py`: as a subclass, or as an instance."""

    id: str = ""
    version: str = ""
    requires: Sequence[str] = ()
    model: Requires | None = None
    prefers: Prefers | None = None

    def __init__(self, id: str = "", **attributes: Any) -> None:
        vars(self).update(attributes, id=id or self.id)


class Pack(Plugin):
    """A plugin whose only content is a list of other plugins."""

    members: Sequence[str] = ()

    def __init__(self, id: str = "", members: Sequence[str] = (), **attributes: Any) -> None:
        super().__init__(id, members=members or self.members, **attributes)


@dataclass(frozen=True)
class PromptFile:
    """A prompt kept in a file. The path is relative to the plugin's `ai.iowarp.clio/`."""

    path: str


class Subagent(Data, extra="allow"):
    """A specialist with its own prompt and tools, to which an agent hands work."""

    id: str
    prompt: str | PromptFile = ""
    description: str = ""
    plugins: tuple[str, ...] = ()
    """Resolved together with `core` and the subagent's own plugin."""
    tools: tuple[str, ...] | None = None
    """The only tools that it may call, besides `core`'s. None allows all that its plugins bring."""
    prefers: Prefers | None = None
    flow: FlowChoice = FlowChoice()
    max_iters: NonNegativeInt | None = None
    structured_outputs: Mapping[str, Any] | None = None
    """The names of the outputs that it gives beside its answer."""
    internal: bool = False
    """Flows may call it; a model is not offered it."""
    derive: Literal["", "caller"] | None = None
    """With "caller", it takes the plugins of whoever delegates to it."""
    effects: Literal["", "read", "write"] | None = None
    """With "read", it and its descendants have read-only tools only."""
    timeout: PositiveFloat | None = None
    placement: str = ""

    def __init__(self, id: str, prompt: str | PromptFile = "", **options: Any) -> None:
        options["flow"] = _choice(options.get("flow") or "react")
        super().__init__(**options | {"id": id, "prompt": prompt})


def _choice(flow: Any) -> Any:
    """A flow's id, class or selection, as a `FlowChoice`."""
    if isinstance(flow, str):
        return FlowChoice(id=flow)
    if isinstance(flow, type):
        return FlowChoice(id=getattr(flow, "id", flow.__name__))
    return getattr(flow, "choice", flow)
