"""`callboard tasks`: inspects and controls tasks, even those that another process runs."""

import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ..formatting.text import brief, command, count, subject, table
from . import output
from .display.call_tree import STATUS_SYMBOLS
from .options import Json, Limit, Listen, Nodes, On, parse_pairs
from .output import note, print_json
from .runtime import in_runtime

if TYPE_CHECKING:
    from callboard_actors.protocol.events import TaskInfo

    from ..client.runtime import Runtime
    from ..client.task import Task

app = typer.Typer(help="List, watch, steer and resume tasks.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="From `callboard tasks list`.")]


@app.command("list")
def list_tasks(as_json: Json = False) -> None:
    """List the top-level tasks, oldest first."""
    tasks = in_runtime(lambda runtime: runtime.tasks())
    if as_json:
        print_json({"tasks": [task.model_dump() for task in tasks]})
    elif not tasks:
        note("There are no tasks.")
    else:
        rows = ((t.id, t.status, _date(t.started), t.target, brief(t.input, 50)) for t in tasks)
        output.show(table(("ID", "STATUS", "STARTED", "TARGET", "TASK"), *rows), sys.stdout)


@app.command()
def show(id: Id, as_json: Json = False) -> None:
    """Show a task and every call below it."""
    task = in_runtime(lambda runtime: runtime.task(id).show())
    if as_json:
        print_json(task)
        return
    output.show(table(("CALL", "STATUS", "NODE", "ID", ""), *tree_rows(task)), sys.stdout)
    if "answer" in task:
        print()
        output.print_value(task["answer"])


@app.command()
def watch(id: Id, as_json: Json = False) -> int:
    """Follow a task from its start until it ends. Ctrl-C ends only the watching."""
    from .follow import follow

    async def find(runtime: "Runtime") -> "Task":
        return runtime.task(id)

    return follow(find, as_json=as_json, watching=True)


@app.command()
def stop(id: Id, as_json: Json = False) -> None:
    """Pause a task: nothing new starts until it is resumed."""
    _stop_or_cancel(id, "stop", as_json)


@app.command()
def cancel(id: Id, as_json: Json = False) -> None:
    """End a task and all below it, for good."""
    _stop_or_cancel(id, "cancel", as_json)


@app.command(context_settings={"ignore_unknown_options": True})  # An answer may be -1.
def answer(
    id: Annotated[str, typer.Argument(metavar="ID", help="A question, or a task with only one.")],
    value: Annotated[str, typer.Argument(metavar="VALUE", help="Text, yes or no, or JSON.")],
    as_json: Json = False,
) -> None:
    """Answer a question, or an approval."""
    idle = in_runtime(lambda runtime: runtime.task(id).answer(value))
    if as_json:
        print_json({"task": id, "resume": idle or None})
    else:
        print(f"Answered. Go on with: {command(f'tasks resume {idle}')}" if idle else "Answered.")


@app.command()
def resume(
    id: Id,
    retry_lost: Annotated[
        bool, typer.Option("--retry-lost", help="Repeat calls that may already have taken effect.")
    ] = False,
    limit: Limit = None,
    nodes: Nodes = 1,
    listen: Listen = "",
    on: On = None,
    as_json: Json = False,
) -> int:
    """Go on with a task that was stopped, was interrupted, or failed."""
    from ..cluster.saved_options import saved_cluster_options
    from .follow import follow

    limits, saved = parse_pairs("--limit", limit), saved_cluster_options(id)
    return follow(
        lambda runtime: runtime.resume(id, retry_lost=retry_lost, limits=limits),
        as_json=as_json,
        nodes=nodes,
        listen=listen or saved.listen,
        on=on or saved.on,
    )


@app.command()
def prune(
    older_than: Annotated[
        float, typer.Option(metavar="DAYS", min=0, help="Keep what is younger than this.")
    ] = 0,
    everything: Annotated[
        bool, typer.Option("--all", help="Also what could be resumed, and conversations.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Delete the records of finished tasks."""
    ids = in_runtime(lambda runtime: runtime.prune(older_than * 86400, everything=everything))
    if as_json:
        print_json({"pruned": ids})
    else:
        print(f"Deleted {count(len(ids), 'task')}.")


def _stop_or_cancel(id: str, verb: str, as_json: bool) -> None:
    async def work(runtime: "Runtime") -> "TaskInfo":
        task = runtime.task(id)
        await (task.stop() if verb == "stop" else task.cancel())
        return await task.show()

    task = in_runtime(work)
    if as_json:
        print_json({"task": id, "status": task["status"], "reason": task["reason"]})
    else:
        reason = f" ({brief(task['reason'])})" if task["reason"] else ""
        print(f"{id}: {task['status']}{reason}")


def tree_rows(task: "TaskInfo", depth: int = 0) -> Iterator[tuple[str, ...]]:
    """Yield the name, status, node, id and detail of `task` and of each call below it."""
    symbol = STATUS_SYMBOLS[task["status"]]
    name = f"{'  ' * depth}{symbol} {brief(task['label'] or task['target'], 40)}"
    detail = subject(task["kind"], task["input"])
    if task["reason"] and task["kind"] != "question":
        detail = task["reason"]
    yield name, task["status"], task["node"], task["id"], brief(detail, 80)
    for child in task["children"]:
        yield from tree_rows(child, depth + 1)


def _date(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))
