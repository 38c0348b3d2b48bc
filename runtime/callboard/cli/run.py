"""`callboard run`: runs one task, and shows its progress."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..client.error_codes import UsageError
from .options import SharedOptions, read_stdin, with_shared_options

if TYPE_CHECKING:
    from ..client.runtime import Runtime
    from ..client.task import Task


@with_shared_options()
def run(
    shared: SharedOptions,
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="What to do. - reads it from standard input.")
    ] = "",
) -> int:
    """Run a task, showing each call as it is made. Ctrl-C leaves the task resumable."""
    from .follow import follow

    text = read_stdin() if task == "-" else task
    if not (text.strip() or shared.flow or shared.workflow):
        raise UsageError("usage", 'The task is empty. Say what to do: callboard run "TASK".')

    async def start(runtime: "Runtime") -> "Task":
        options = shared.run_options()
        given: Any = text
        if shared.workflow:
            from .workflows import use_workflow

            steps = await use_workflow(runtime, shared.workflow, options, shared.folders)
            given = {"workflow": steps, "task": text}
        return await runtime.start(given, **options)

    return follow(start, as_json=shared.as_json, **shared.runtime_options())
