"""Testing an agent with pytest, on real processes and a scripted model.

A `conftest.py` gets the fixtures with `pytest_plugins = ["callboard.testing"]`.
"""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Unpack

import pytest

from callboard_actors.execution.serialization import jsonable
from callboard_actors.models.names import choose_model
from callboard_actors.protocol.events import (
    QuestionEvent,
    TaskInfo,
)

from .client.options import RunOptions
from .client.runtime import open_runtime
from .client.sync import block_on
from .client.task import Answerer, Result

Reply = str | dict[str, Any]
"""Text, a `call`, or any other reply that a script's file may hold."""


def call(tool: str, /, **arguments: Any) -> dict[str, Any]:
    """A reply that calls one tool."""
    return {"tool": tool, "arguments": arguments}


def together(*calls: dict[str, Any]) -> dict[str, Any]:
    """A reply that makes its calls in parallel."""
    return {"calls": list(calls)}


def when(*replies: Reply, system: str = "", user: str = "") -> dict[str, Any]:
    """The replies for a conversation whose prompt, or latest message, contains that text."""
    return {"system": system, "user": user, "replies": list(replies)}


def script(file: str | os.PathLike[str], *replies: Reply) -> str:
    """Write a script to a `.json` file, and give its name as a model. `when` adds a rule.

    Raises `ModelError` if a reply is malformed.
    """
    parts: dict[str, list[Reply]] = {"replies": [], "rules": []}
    for reply in replies:
        parts["rules" if isinstance(reply, dict) and "replies" in reply else "replies"] += [reply]
    Path(file).write_text(json.dumps(jsonable(parts)), encoding="utf-8")
    return choose_model(f"script:{file}")


@dataclass(frozen=True)
class Call:
    """A call as `callboard tasks show` has it: a long input or value is shortened."""

    kind: str
    target: str
    status: str
    input: Any
    value: Any
    """What a tool returned, or what an agent or a flow answered."""
    error: str


@dataclass(frozen=True)
class Run(Result):
    """A `Result`, and how it came about."""

    tree: tuple[Call, ...] = ()
    """Every call below the task, each after its parent."""

    def calls(self, target: str) -> list[Call]:
        """The calls of one tool, subagent or flow."""
        return [call for call in self.tree if call.target == target]


class AgentRunner:
    """What the fixture `run_agent` gives."""

    def __init__(self, marketplace: Path, workspace: Path, scripts: Path) -> None:
        self._marketplace, self._workspace = marketplace, workspace
        self._scripts = (scripts / f"{number}.json" for number in count())

    def __call__(
        self,
        task: Any,
        *replies: Reply,
        answers: Iterable[Any] = (),
        **options: Unpack[RunOptions],
    ) -> Run:
        """Run a task on a model that gives `replies`. Its questions get `answers`, in order.

        With no answers, a run that asks ends as `waiting`. With too few, the test fails.
        """
        if replies:
            options["model"] = script(next(self._scripts), *replies)
        options.setdefault("cwd", self._workspace)

        async def run() -> Run:
            async with open_runtime(marketplaces=[self._marketplace]) as runtime:
                started = await runtime.start(task, **options)
                result = await started.attend(_answerer(list(answers)))
                return Run(**vars(result), tree=tuple(_below(await started.show())))

        return block_on(run)


def _answerer(answers: list[Any]) -> Answerer | None:
    def answer(question: QuestionEvent) -> Any:
        assert answers, f"`answers` has nothing left for the question: {question['text']}"
        return answers.pop(0)

    return answer if answers else None


def _below(task: TaskInfo) -> Iterator[Call]:
    for child in task["children"]:
        yield Call(
            kind=child["kind"],
            target=child["target"],
            status=child["status"],
            input=child["input"],
            value=child.get("answer", child.get("value")),
            error=child["reason"],
        )
        yield from _below(child)


@pytest.fixture
def callboard_home(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Path:
    """An empty `CALLBOARD_HOME`, so that the test sees none of your plugins, tasks or settings."""
    home = tmp_path_factory.mktemp("callboard")
    monkeypatch.setenv("CALLBOARD_HOME", str(home))
    monkeypatch.delenv("CALLBOARD_MODEL", raising=False)
    return home


@pytest.fixture
def marketplace(pytestconfig: pytest.Config) -> Path:
    """The folder under test: pytest's root. Define a fixture of this name to choose another."""
    return pytestconfig.rootpath


@pytest.fixture
def run_agent(marketplace: Path, callboard_home: Path, tmp_path: Path) -> AgentRunner:
    """Runs the marketplace's agent, with `tmp_path` as its workspace."""
    return AgentRunner(marketplace, tmp_path, callboard_home)
