"""What a task's span is called and says, under OpenTelemetry's GenAI conventions. No I/O.

Only names, ids and numbers are used. An input, a value or an error's text may hold anything.
"""

from hashlib import blake2b

from callboard_actors.protocol.tasks import Intent, Outcome

Attributes = dict[str, str | int | float]

_OPERATIONS = {
    "agent": ("invoke_agent", "gen_ai.agent.name"),
    "subagent": ("invoke_agent", "gen_ai.agent.name"),
    "flow": ("invoke_workflow", "gen_ai.workflow.name"),
    "tool": ("execute_tool", "gen_ai.tool.name"),
    "model": ("chat", "gen_ai.request.model"),
}
"""For each kind that the conventions know, its operation and the attribute of its target."""


def trace_id(root: str) -> int:
    """It follows from the top-level task's id, so a resume in any process adds to one trace."""
    return _digest(root, 16)


def span_id(task: str, endings: int) -> int:
    """A task has a new span after each of its endings, such as an interruption.

    A killed supervisor records no ending and sends no span. The next one so takes over the id,
    which the spans of the task's finished calls already name as their parent.
    """
    return _digest(f"{task} {endings}", 8)


def _digest(text: str, size: int) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=size).digest())


def opening(intent: Intent, conversation: str) -> tuple[str, Attributes]:
    """The span's name, and what is known of it at the start."""
    attributes: Attributes = {
        "callboard.task.id": intent.id,
        "callboard.task.kind": intent.kind,
    }
    if conversation:
        attributes["gen_ai.conversation.id"] = conversation
    if intent.kind not in _OPERATIONS:
        return intent.target if intent.kind == "question" else f"step {intent.target}", attributes
    (operation, key), target = _OPERATIONS[intent.kind], intent.target
    if intent.kind == "model":
        provider, _, model = target.partition(":")
        attributes["gen_ai.provider.name"], target = provider, model or provider
    elif intent.kind == "tool" and intent.part.startswith("tool:"):
        attributes["gen_ai.tool.call.id"] = intent.part.removeprefix("tool:")
    return f"{operation} {target}", attributes | {"gen_ai.operation.name": operation, key: target}


def closing(intent: Intent, outcome: Outcome | None) -> Attributes:
    """Only a model's turn has usage, so that a sum over spans counts each token once."""
    attributes: Attributes = {"callboard.task.status": outcome.status if outcome else "interrupted"}
    if outcome and outcome.status in ("failed", "lost"):
        attributes["error.type"] = outcome.reason or "_OTHER"
    if intent.kind == "model" and outcome and (usage := outcome.usage):
        figures = {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
            "callboard.usage.cost": usage.cost,
        }
        attributes |= {name: figure for name, figure in figures.items() if figure is not None}
    return attributes
