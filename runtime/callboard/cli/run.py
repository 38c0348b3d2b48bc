"""`callboard run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..client.error_codes import UsageError
from . import options as shared

if TYPE_CHECKING:
    from ..client.runtime import Runtime
    from ..client.task import Task


def run(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="What to do. - reads it from standard input.")
    ] = "",
    agent: shared.Agent = "",
    model: shared.Model = "",
    folders: shared.From = None,
    flow: shared.FlowId = "",
    flow_options: shared.FlowOptions = None,
    workflow: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run the steps in a JSON or YAML file.")
    ] = None,
    add: shared.Add = None,
    remove: shared.Remove = None,
    approval: shared.Approval = "",
    allow: shared.Allow = None,
    limit: shared.Limit = None,
    setting: shared.Setting = None,
    cwd: shared.Cwd = shared.HERE,
    nodes: shared.Nodes = 1,
    listen: shared.Listen = "",
    on: shared.On = None,
    as_json: shared.Json = False,
) -> int:
    """Run a task, showing each call as it is made. Ctrl-C leaves the task resumable."""
    from .session import follow

    if flow and workflow:
        raise UsageError("usage", "Give either --flow or --workflow, not both.")
    text = shared.read_stdin() if task == "-" else task
    if not (text.strip() or flow or workflow):
        raise UsageError("usage", 'The task is empty. Say what to do: callboard run "TASK".')

    async def begin(runtime: "Runtime") -> "Task":
        options = shared.run_options(
            agent=agent,
            model=model,
            flow=flow,
            flow_options=flow_options,
            add=add,
            remove=remove,
            approval=approval,
            allow=allow,
            limit=limit,
            setting=setting,
            cwd=cwd,
        )
        given: Any = text
        if workflow:
            from .workflows import use_workflow

            steps = await use_workflow(runtime, workflow, options, folders)
            given = {"workflow": steps, "task": text}
        return await runtime.start(given, **options)

    return follow(begin, as_json=as_json, nodes=nodes, listen=listen, on=on, folders=folders)
