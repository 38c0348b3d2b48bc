"""What a task is, and how it ends. These records are what the journal stores.

Inputs and values stay packed, so that the supervisor passes them on without reading them, and so
that a first run and a replay see exactly the same thing.
"""

from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from callboard_bus import Data

from . import builtin_ids, legacy_paths
from .chat import Settings, Usage
from .faults import Faults, InjectedFault
from .specs import Code, FlowChoice, ToolSpec
from .tools import Policy

Status = Literal[
    "pending", "running", "waiting", "cancelling", "done", "failed", "cancelled", "lost"
]

Kind = Literal["agent", "subagent", "flow", "tool", "question", "step", "model", "hooks", "note"]
FLOWS = frozenset({"agent", "subagent", "flow"})
"""The kinds that run a flow, and recover by replay."""
STEPS = frozenset({"step", "model", "hooks"})
"""The kinds that run inside their parent's process."""

EPILOGUE = "epilogue"
"""The place of the hooks that see a flow end. They run again when a resume takes that end back."""

NONE = b"\xc0"
"""None, packed."""


class Limits(Data, extra="forbid"):
    """What a whole tree of tasks may use."""

    depth: NonNegativeInt = 8
    descendants: NonNegativeInt = 200
    """Counts the agents and flows that a model starts."""
    turns: PositiveInt = 100
    """For each message to an agent."""
    tokens: PositiveInt | None = None
    cost: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    """The time for which some process has been running the task, over all its resumes."""


class Output(Data):
    """The type that an answer must have. Its own validators are used where they can be reached."""

    json_schema: dict[str, Any]
    code: Code | None = None
    check: ToolSpec | None = None

    @field_validator("check")
    @classmethod
    def _replace_legacy_path(cls, check: ToolSpec | None) -> ToolSpec | None:
        if not (check and check.code and check.code.file == legacy_paths.OUTPUT_CHECK):
            return check
        number = check.code.name.rpartition("#")[2]
        code = Code(root="", file=builtin_ids.OUTPUT_CHECK, name=f"<{check.name}>#{number}")
        return check.model_copy(update={"code": code})


class Job(Data):
    """All that a flow runs with."""

    resolution: str
    flow: FlowChoice = FlowChoice()
    code: Code | None = None
    """Set when the flow was named by its class rather than its id."""
    delegate: str = ""
    """The subagent or agent to resolve from `resolution` before starting."""
    workspace: str
    overlay: str = ""
    """The name of the workspace's settings, as they were when the task began."""
    model: str = ""
    pinned_model: bool = False
    """The caller named the model, so no preference of the callee's replaces it."""
    settings: Settings = Settings()
    approval: Policy = "on-request"
    allowed: tuple[str, ...] = ()
    by_model: bool = False
    """A model outside Callboard asked for the top-level task."""
    instructions: str = ""
    output: Output | None = None
    conversation: str = ""
    scope: str = ""
    """What the keys of the conversations that it opens are unique within."""
    placement: str = ""
    faults: Faults | None = None
    replays: str = ""
    """The task of an earlier run whose model's replies this one is given."""


class Intent(Data):
    """A call, as it is recorded before it starts."""

    id: str
    parent: str = ""
    kind: Kind
    target: str
    input: bytes = NONE
    place: str = ""
    """Where in its parent's code it was made."""
    digest: str = ""
    label: str = ""
    part: str = ""
    """Its part in its parent's conversation: `user`, `assistant`, or `tool:` and a call's id."""
    read_only: bool = False
    repeatable: bool = False
    """It may run again if it started and its outcome is unknown."""
    by_model: bool = False
    background: bool = False
    """It goes on while its parent is stopped."""
    timeout: float | None = None
    job: Job | None = None
    mishap: InjectedFault | None = None


Reason = Literal[
    "",
    "error",
    "arguments",
    "refused",
    "unknown_target",
    "timeout",
    "unavailable",
    "model",
    "limit",
    "stall",
    "mismatch",
    "interrupted",
    "journal",
    "lost",
    "cancelled",
]


class Outcome(Data):
    status: Literal["done", "failed", "cancelled", "lost"] = "done"
    value: bytes = NONE
    text: str | None = None
    """What a model reads, when that is not simply `value` as text."""
    reason: Reason = ""
    error: str = ""
    traceback: str = ""
    details: dict[str, Any] = {}
    causes: tuple[str, ...] = ()
    """The children whose outcomes ended this flow. A resume follows them down."""
    uncertain: bool = False
    """Something that cannot safely be repeated may or may not have happened."""
    usage: Usage | None = None


def failure(reason: Reason, error: str, **more: Any) -> Outcome:
    return Outcome(status="failed", reason=reason, error=error, **more)


def cancellation(why: str) -> Outcome:
    return Outcome(status="cancelled", reason="cancelled", error=why)


def loss(target: str, why: str) -> Outcome:
    error = f"{target} was interrupted and may or may not have taken effect: {why}"
    return Outcome(status="lost", reason="lost", error=error, uncertain=True)


class Record(Data):
    """A child, as its parent's replay sees it."""

    intent: Intent
    outcome: Outcome | None = None
    withdrawn: bool = False
    """The parent stopped waiting for it, and so never saw its outcome."""
    retried: bool = False
    """A resume took its failure back."""

    def size(self) -> int:
        """Roughly, its bytes in a message."""
        outcome = self.outcome
        result = len(outcome.value) + len(outcome.text or "") if outcome else 0
        return 1024 + len(self.intent.input) + result


class Question(Data):
    """The input of a task of the kind `question`."""

    text: str
    json_schema: dict[str, Any] = {"type": "string"}
    options: tuple[str, ...] = ()
    reason: str = ""
    approves: str = ""
    """For an approval, the tool's name."""
