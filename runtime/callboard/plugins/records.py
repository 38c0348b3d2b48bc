"""A marketplace as plain data, whichever format it was written in."""

from collections.abc import Iterable

from callboard_actors.agents.agent import AgentSpec, Prefers, Requires, Subagent
from callboard_actors.protocol.specs import (
    CatalogSpec,
    CommandSpec,
    FlowSpec,
    HookSpec,
    Problem,
    ServerSpec,
    SkillSpec,
    ToolSpec,
)
from callboard_bus import CallboardError, Data

BUILT_IN = "callboard"
USER = "user"
FOLDERS = (".user", ".project")
"""The marketplaces that project folders become. No other can have such a name."""
CORE = "core"
EXTENSION = "ai.iowarp.clio"
"""The manifest key, and the folder, of everything that Agent Plugins leaves to clients."""


class PluginError(CallboardError):
    """A mistake of the user's or an author's. Each problem says how to put it right."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(problem.message for problem in problems))
        self.problems = problems

    @classmethod
    def of(cls, code: str, message: str) -> "PluginError":
        return cls(Problem(code=code, message=message))


class Source(Data):
    """Where a marketplace is fetched from."""

    location: str
    """An absolute folder, or a git URL."""
    git: bool = False
    ref: str = ""
    path: str = ""
    """The folder within the repository."""


class FragmentRecord(Data):
    file: str
    section: str
    text: str
    tools: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    session: str = ""
    verbatim: bool = False
    """It is no template."""


class SubagentRecord(Data):
    declared: Subagent
    """With its prompt as text."""
    lenient: bool = False
    """It was written for another host, so it makes do without the tools that are missing here."""


class PluginRecord(Data):
    """One plugin. What its Python declares is here only once it is trusted and described."""

    id: str
    marketplace: str
    root: str = ""
    version: str = ""
    description: str = ""
    pack: bool = False
    members: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    model: Requires | None = None
    prefers: Prefers | None = None
    remote: Source | None = None
    """For an entry that is only listed, where to fetch it."""
    needs_trust: bool = False

    skills: tuple[SkillSpec, ...] = ()
    fragments: tuple[FragmentRecord, ...] = ()
    commands: tuple[CommandSpec, ...] = ()
    command_files: tuple[str, ...] = ()
    catalogs: tuple[CatalogSpec, ...] = ()
    servers: tuple[ServerSpec, ...] = ()

    python: tuple[str, ...] = ()
    """The files under `root` that describing imports."""
    requirements: str = ""
    """The text of `requirements.txt`."""
    site: str = ""
    tools: tuple[ToolSpec, ...] = ()
    native_tools: tuple[str, ...] = ()
    hooks: tuple[HookSpec, ...] = ()
    flows: tuple[FlowSpec, ...] = ()
    subagents: tuple[SubagentRecord, ...] = ()

    errors: tuple[Problem, ...] = ()
    """These stop any resolution that includes the plugin."""
    warnings: tuple[Problem, ...] = ()

    @property
    def ref(self) -> str:
        return f"{self.marketplace}/{self.id}"


class Marketplace(Data):
    name: str
    root: str = ""
    description: str = ""
    snapshot: str = ""
    """Empty for the built-in marketplace, which is read where Callboard is installed."""
    trusted: bool = False
    plugins: tuple[PluginRecord, ...] = ()
    agent_files: tuple[str, ...] = ()
    agents: tuple[AgentSpec, ...] = ()
    file_of_agent: dict[str, str] = {}
    problems: tuple[Problem, ...] = ()
    """Why a plugin or an agent that its author meant to be here is not."""

    def all_problems(self) -> Iterable[Problem]:
        yield from self.problems
        for plugin in self.plugins:
            yield from (*plugin.errors, *plugin.warnings)


class UserAgent(Data):
    """A saved agent: a parent, with plugins added and removed."""

    parent: str
    major: str
    """It follows the parent's updates within this major version."""
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
