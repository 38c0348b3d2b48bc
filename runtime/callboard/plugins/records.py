"""Data models of marketplaces and plugins, which are the same for every file format."""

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
FOLDER_MARKETPLACES = (".user", ".project")
"""The marketplace names of the user's and the project's folders. No other can use them."""
CORE = "core"
EXTENSION = "ai.iowarp.clio"
"""The manifest key and folder name for everything that Agent Plugins leaves to clients."""


class PluginError(CallboardError):
    """An error that a user or a plugin author can fix. Each of its `problems` says how."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(problem.message for problem in problems))
        self.problems = problems

    @classmethod
    def of(cls, code: str, message: str) -> "PluginError":
        """Return an error with a single problem."""
        return cls(Problem(code=code, message=message))


class Source(Data):
    """The location from which a marketplace is fetched."""

    location: str
    """The absolute path of a folder, or a git URL."""
    git: bool = False
    ref: str = ""
    path: str = ""
    """The folder within the repository."""


class FragmentRecord(Data):
    """A prompt fragment, with the conditions under which it is included."""

    file: str
    section: str
    text: str
    tools: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    session: str = ""
    verbatim: bool = False
    """Whether the text is used as it is, and not as a template."""


class SubagentRecord(Data):
    """A subagent that a plugin declares."""

    declared: Subagent
    """The declaration. A prompt that was given as a file is replaced by the file's text."""
    lenient: bool = False
    """Whether a missing tool is only a warning, as for a subagent written for another host."""


class PluginRecord(Data):
    """One plugin. What its Python declares is added only after it is trusted and inspected."""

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
    """Where to fetch the plugin, if its marketplace lists it but does not contain it."""
    needs_trust: bool = False

    skills: tuple[SkillSpec, ...] = ()
    fragments: tuple[FragmentRecord, ...] = ()
    commands: tuple[CommandSpec, ...] = ()
    command_files: tuple[str, ...] = ()
    catalogs: tuple[CatalogSpec, ...] = ()
    servers: tuple[ServerSpec, ...] = ()

    python: tuple[str, ...] = ()
    """The files under `root` that the inspector imports."""
    requirements: str = ""
    """The text of `requirements.txt`."""
    site: str = ""
    """The folder in which the requirements are installed."""
    tools: tuple[ToolSpec, ...] = ()
    native_tools: tuple[str, ...] = ()
    hooks: tuple[HookSpec, ...] = ()
    flows: tuple[FlowSpec, ...] = ()
    subagents: tuple[SubagentRecord, ...] = ()

    errors: tuple[Problem, ...] = ()
    """Problems that fail every resolution that includes the plugin."""
    warnings: tuple[Problem, ...] = ()

    @property
    def ref(self) -> str:
        return f"{self.marketplace}/{self.id}"


class Marketplace(Data):
    """A named collection of plugins and agents, as read from one snapshot."""

    name: str
    root: str = ""
    description: str = ""
    snapshot: str = ""
    """The snapshot's checksum. It is empty for the built-in marketplace, which is read in place."""
    trusted: bool = False
    plugins: tuple[PluginRecord, ...] = ()
    agent_files: tuple[str, ...] = ()
    agents: tuple[AgentSpec, ...] = ()
    file_of_agent: dict[str, str] = {}
    problems: tuple[Problem, ...] = ()
    """The reasons why some of its plugins or agents could not be loaded."""

    def all_problems(self) -> Iterable[Problem]:
        yield from self.problems
        for plugin in self.plugins:
            yield from (*plugin.errors, *plugin.warnings)


class UserAgent(Data):
    """An agent that the user saved: a parent agent, with plugins added and removed."""

    parent: str
    major: str
    """The parent's major version. The saved agent follows updates within that version."""
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
