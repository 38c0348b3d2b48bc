"""The data model of workflows: their validation, references and order of steps. It does no I/O.

A model that is asked for `output=Workflow` reads the class docstrings of `Workflow` and `Step` in
the JSON schema. The documentation for programmers is therefore on their constructors.
"""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError, field_validator

from callboard_bus import Data
from callboard_bus.codec import explain

from ...execution.serialization import text_of
from ..errors import FlowOutcome

_ID = re.compile(r"[a-z0-9_-]+")
_REFERENCE = re.compile(rf"\$(\$|{_ID.pattern})")


class WorkflowError(FlowOutcome, ValueError):
    """The workflow is invalid. None of its steps has run."""

    default_reason = "arguments"


class Step(Data, extra="forbid"):
    """One call of a workflow, which starts once the steps that it depends on have finished."""

    id: str
    """The name of the step: lower case letters, digits, `-` and `_`, and not `task`."""
    target: str
    """What the step calls, as for `ctx.call`."""
    input: Any = None
    """The input of the call. `$task` and `$ID` in its texts are replaced by their values."""
    after: tuple[str, ...] = ()
    """The steps to wait for, in addition to those that `input` refers to."""
    description: str = ""
    """The `instructions` that the target receives if the step has no `input`."""
    options: dict[str, Any] = {}
    """The options of the target, if it is a flow."""
    model: str = ""
    """The model that the target uses."""
    retries: Annotated[int, Field(ge=0, le=100)] = 0
    """How often a failed call is tried again. A call whose effect is unknown is never retried."""

    def __init__(self, /, id: str = "", target: str = "", input: Any = None, **more: Any) -> None:
        """Declare one call of a workflow. Raises `WorkflowError` if a field is invalid.

        Step("north", "measure", {"sample": "n1"}, retries=2)
        """
        try:
            BaseModel.__init__(self, id=id, target=target, input=input, **more)
        except ValidationError as error:
            raise WorkflowError(f"the step {id!r}: {explain(error)}") from None
        if not _ID.fullmatch(id) or id == "task":
            raise WorkflowError(
                f"{id!r} cannot be a step's id: use lower case, digits, - and _, and not 'task'"
            )
        if not target:
            raise WorkflowError(f"the step {id!r} needs a `target`")

    @field_validator("after", mode="before")
    @classmethod
    def _one_or_many(cls, after: Any) -> Any:
        return (after,) if isinstance(after, str) else after or ()


class Workflow(Data):
    """A flow that is written as data: steps that run as soon as their inputs are ready.

    Creating one raises `WorkflowError` for a duplicate id, an unknown step or a cycle.
    """

    steps: tuple[Step, ...]

    def __init__(self, steps: Iterable[Step]) -> None:
        """Declare a flow as data. Each step starts when the steps that it depends on are done.

        Raises `WorkflowError` for a duplicate id, an unknown step or a cycle.

            Workflow([Step("rows", "measure", {"sample": "n1"}), Step("sum", "self", "Sum $rows")])
        """
        BaseModel.__init__(self, steps=tuple(steps))
        if not self.steps:
            raise WorkflowError("a workflow needs at least one step")
        try:
            TopologicalSorter(self.dependencies()).prepare()
        except CycleError as error:
            cycle = " -> ".join(error.args[1][:50])
            raise WorkflowError(f"these steps wait for one another: {cycle}") from None

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        """Build a workflow from `{"steps": [...]}` or a list of steps. Raises `WorkflowError`."""
        steps = data.get("steps") if isinstance(data, Mapping) else data
        if not isinstance(steps, list | tuple) or not all(isinstance(s, Mapping) for s in steps):
            raise WorkflowError('a workflow is {"steps": [{"id": ..., "target": ...}, ...]}')
        return cls(Step(**{str(key): value for key, value in step.items()}) for step in steps)

    def to_dict(self) -> dict[str, Any]:
        """Return the workflow in the form that `from_dict` reads, without default values."""
        steps = (step.model_dump(exclude_defaults=True) for step in self.steps)
        return {"steps": [s | {"after": list(s["after"])} if "after" in s else s for s in steps]}

    def dependencies(self) -> dict[str, list[str]]:
        """Return, for each step, the ids of the steps that it comes after or refers to."""
        found: dict[str, list[str]] = {}
        for step in self.steps:
            if step.id in found:
                raise WorkflowError(f"two steps have the id {step.id!r}")
            found[step.id] = []
        for step in self.steps:
            if unknown := [name for name in step.after if name not in found]:
                raise WorkflowError(f"{step.id!r} comes after {unknown[0]!r}, which is no step")
            referred = (name for name in _references(step, found) if name != "task")
            found[step.id] = list(dict.fromkeys((*step.after, *referred)))
        return found


def _references(step: Step, ids: Container[str]) -> Iterator[str]:
    for text in _texts(step.input):
        for word in _REFERENCE.findall(text):
            if name := _name_in(word, ids):
                yield name
            elif word[0].isalpha():
                raise WorkflowError(
                    f"{step.id!r} refers to ${word}, which is no step. For a plain $, write $$"
                )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _name_in(word: str, ids: Container[str]) -> str:
    """Return the step id in `word`, or an empty string. In `$north-$south`, the dash is text."""
    names = (word, word.rstrip("-_"))
    return next((name for name in names if name in ids or name == "task"), "")


def expand(value: Any, known: Mapping[str, Any]) -> Any:
    """Replace references by their values in one pass. A reference that is alone keeps its type."""

    def as_text(match: re.Match[str]) -> str:
        if name := _name_in(match[1], known):
            return text_of(known[name]) + match[1][len(name) :]
        return "$" if match[1] == "$" else match[0]

    if isinstance(value, str):
        alone = value.startswith("$") and value[1:] in known
        return known[value[1:]] if alone else _REFERENCE.sub(as_text, value)
    if isinstance(value, Mapping):
        return {key: expand(item, known) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [expand(item, known) for item in value]
    return value


class Schedule:
    """Tracks which steps may start. A step that never becomes ready has the status `skipped`."""

    def __init__(self, dependencies: Mapping[str, Sequence[str]]) -> None:
        self.statuses = dict.fromkeys(dependencies, "skipped")
        self._order = TopologicalSorter(dependencies)
        self._order.prepare()

    def start_ready(self, start: Callable[[str], object]) -> None:
        for id in self._order.get_ready():
            self.statuses[id] = "running"
            start(id)

    def ended(self, id: str, status: str) -> None:
        self.statuses[id] = status
        if status == "done":
            self._order.done(id)
