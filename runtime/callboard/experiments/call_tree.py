"""Reads a trial's call tree, in the form that `Task.show` returns. It does no I/O."""

from collections.abc import Iterator
from typing import Any

from callboard_actors.execution.serialization import text_of
from callboard_actors.protocol.events import (
    TaskInfo,
)

from .fingerprint import PATH_SEPARATOR


def condensed(node: TaskInfo) -> dict[str, Any]:
    """Return the non-empty fields that a report shows. A model call's `output` is its reply."""
    is_turn = node["kind"] == "model"
    given, output = node["input"], node.get("answer", node.get("value"))
    fields = {
        "kind": node["kind"],
        "target": "" if is_turn else node["target"],
        "label": node["label"],
        "status": "" if node["status"] == "done" else node["status"],
        "input": "" if is_turn or given is None else text_of(given),
        "output": node["reason"] if output is None else text_of(output),
        "ms": node["ended"] and round((node["ended"] - node["started"]) * 1000),
        "calls": [condensed(child) for child in node["children"]],
    }
    return {name: value for name, value in fields.items() if value}


def delegates(node: TaskInfo, path: str = "") -> Iterator[str]:
    """Yield the delegation path of each subagent or other agent that was called."""
    for child in node["children"]:
        onward = path
        if "delegate" in child:
            onward = f"{path}{PATH_SEPARATOR}{child['delegate']}".removeprefix(PATH_SEPARATOR)
            yield onward
        yield from delegates(child, onward)


def last_activity(node: TaskInfo) -> float:
    """Return the latest time at which a call of the tree started or ended."""
    return float(max(node["ended"] or node["started"], 0, *map(last_activity, node["children"])))
