"""The records of tasks and their outcomes, as the journal stores them.

Inputs and values stay packed. The supervisor can therefore forward them without decoding them, and
a first run and a replay see exactly the same data.
"""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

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
"""The kinds of task that run a flow and recover by replay."""
STEPS = frozenset({"step", "model", "hooks"})
"""The kinds of task that run inside their parent's process."""

EPILOGUE = "epilogue"
"""The place of the hooks for the end of a flow. They run again if a resume undoes that end."""

NONE = b"\xc0"
"""The packed form of None."""


class Limits(Data, extra="forbid"):
    """The limits on a top-level task and all its descendants together.

    Limits(depth=3, tokens=200_000)
    """

    depth: NonNegativeInt = 8
    """The number of levels of agents and flows below the top-level task."""
    descendants: NonNegativeInt = 200
    """The number of agents and flows that models may start."""
    turns: PositiveInt = 100
    """The number of model turns for each message to an agent."""
    tokens: PositiveInt | None = None
    cost: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    """The time for which any process holds the task, summed over all its resumes."""


class Output(Data):
    """The required type of an answer. The type's own validators run if they can be reached."""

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
    """The configuration with which a flow runs."""

    resolution: str
    """The checksum of the `Resolution`."""
    flow: FlowChoice = FlowChoice()
    code: Code | None = None
    """The location of the flow's class, if it was selected by its class and not by its id."""
    delegate: str = ""
    """The subagent or agent to resolve from `resolution` before starting."""
    workspace: str
    overlay: str = ""
    """The name of the stored workspace settings, as they were when the task began."""
    model: str = ""
    pinned_model: bool = False
    """True if the caller named the model, which then overrides the callee's preference."""
    settings: Settings = Settings()
    approval: Policy = "on-request"
    allowed: tuple[str, ...] = ()
    by_model: bool = False
    """True if a model outside Callboard requested the top-level task."""
    instructions: str = ""
    output: Output | None = None
    conversation: str = ""
    scope: str = ""
    """The namespace of the keys of the conversations that this flow opens."""
    placement: str = ""
    faults: Faults | None = None
    replays: str = ""
    """The id of the task in an earlier run whose recorded model replies this task receives."""


class Intent(Data):
    """The record of a call, which is written before the call starts."""

    id: str
    parent: str = ""
    kind: Kind
    target: str
    input: bytes = NONE
    place: str = ""
    """The place in the parent's code where the call was made."""
    digest: str = ""
    label: str = ""
    part: str = ""
    """Its role in the parent's conversation, such as `user`, `assistant` or `tool:CALL_ID`."""
    read_only: bool = False
    repeatable: bool = False
    """True if the call may run again when it has started and its outcome is unknown."""
    by_model: bool = False
    background: bool = False
    """True if the call keeps running while its parent is stopped."""
    timeout: float | None = None
    job: Job | None = None
    mishap: InjectedFault | None = None
    """The fault to inject into this call."""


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
    """The record of how a call ended."""

    status: Literal["done", "failed", "cancelled", "lost"] = "done"
    value: bytes = NONE
    text: str | None = None
    """The text that a model reads, if it differs from `value` as text."""
    reason: Reason = ""
    error: str = ""
    traceback: str = ""
    details: dict[str, Any] = Field(default_factory=dict)  # A default of `{}` is deep-copied.
    causes: tuple[str, ...] = ()
    """The ids of the children whose outcomes ended this flow. A resume descends through them."""
    uncertain: bool = False
    """True if an action that is not safe to repeat may or may not have happened."""
    usage: Usage | None = None


def failure(reason: Reason, error: str, **more: Any) -> Outcome:
    return Outcome(status="failed", reason=reason, error=error, **more)


def cancellation(why: str) -> Outcome:
    return Outcome(status="cancelled", reason="cancelled", error=why)


def loss(target: str, why: str) -> Outcome:
    """Return the outcome of a call that was interrupted, and whose effect is unknown."""
    error = f"{target} was interrupted and may or may not have taken effect: {why}"
    return Outcome(status="lost", reason="lost", error=error, uncertain=True)


class Record(Data):
    """The intent and outcome of a child, as its parent's replay receives them."""

    intent: Intent
    outcome: Outcome | None = None
    withdrawn: bool = False
    """True if the parent stopped waiting for the child, and so never saw its outcome."""
    retried: bool = False
    """True if a resume undid the child's failure."""

    def size(self) -> int:
        """Estimate the size of the record in a message, in bytes."""
        outcome = self.outcome
        result = len(outcome.value) + len(outcome.text or "") if outcome else 0
        return 1024 + len(self.intent.input) + result


class Question(Data):
    """A question to the user, which is the input of a task of the kind `question`."""

    text: str
    json_schema: dict[str, Any] = {"type": "string"}
    options: tuple[str, ...] = ()
    reason: str = ""
    approves: str = ""
    """The name of the tool, if the question asks for approval of a call."""
