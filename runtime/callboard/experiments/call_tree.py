"""A trial's call tree, from the form that `tasks show` gives. No I/O."""

from collections.abc import Iterator
from typing import Any

from callboard_actors.execution.serialization import text_of
from callboard_actors.protocol.events import (
    TaskInfo,
)

from .fingerprint import PATH_SEPARATOR


def condensed(node: TaskInfo) -> dict[str, Any]:
    """Only what a report shows, with no empty fields. A model's turn has its reply as `output`."""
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
    """The way to each subagent or other agent that was called."""
    for child in node["children"]:
        onward = path
        if "delegate" in child:
            onward = f"{path}{PATH_SEPARATOR}{child['delegate']}".removeprefix(PATH_SEPARATOR)
            yield onward
        yield from delegates(child, onward)


def last_activity(node: TaskInfo) -> float:
    return float(max(node["ended"] or node["started"], 0, *map(last_activity, node["children"])))
