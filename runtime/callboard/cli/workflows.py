"""Reads and validates the file of `--workflow` before anything runs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from callboard_actors.config.documents import read_document
from callboard_actors.flows.errors import FlowTargetUnknown
from callboard_actors.flows.targets import Targets
from callboard_actors.flows.workflow.model import Workflow
from callboard_actors.protocol.specs import Resolution

from ..client.error_codes import UsageError
from ..client.options import RunOptions, resolution_of
from ..client.runtime import Runtime


async def use_workflow(
    runtime: Runtime, file: Path, options: RunOptions, folders: Iterable[Path] | None
) -> dict[str, Any]:
    """Set `options` to run the workflow in `file`, and return the workflow. Raises `UsageError`."""
    workflow, options["flow"] = _read(file), "workflow"
    _check_targets(file, workflow, await resolution_of(runtime, options, folders))
    return workflow.to_dict()


def _read(file: Path) -> Workflow:
    try:
        return Workflow.from_dict(read_document(file))
    except OSError as error:
        problem = f"{error.strerror}. Name a JSON or YAML file of steps"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as error:
        problem = str(error)
    raise UsageError("workflow_invalid", f"{file}: {problem}")


def _check_targets(file: Path, workflow: Workflow, resolution: Resolution) -> None:
    targets = Targets(resolution, resolution.model)
    for step in workflow.steps:
        try:
            targets.find(step.target)
        except FlowTargetUnknown as error:
            raise UsageError("workflow_invalid", f"{file}: the step {step.id!r}: {error}") from None
