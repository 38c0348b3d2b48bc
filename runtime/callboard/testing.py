"""Helpers and pytest fixtures that test an agent on real processes with a scripted model.

To get the fixtures, put `pytest_plugins = ["callboard.testing"]` in a `conftest.py`.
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
from callboard_actors.protocol.events import QuestionEvent, TaskInfo

from .client.options import RunOptions
from .client.runtime import open_runtime
from .client.sync import block_on
from .client.task import QuestionHandler, Result

Reply = str | dict[str, Any]
"""One reply of a scripted model: text, a `call`, or anything else that a script file can hold."""


def call(tool: str, /, **arguments: Any) -> dict[str, Any]:
    """Return a model reply that calls `tool` with these arguments."""
    return {"tool": tool, "arguments": arguments}


def together(*calls: dict[str, Any]) -> dict[str, Any]:
    """Return a model reply that makes several calls in parallel. Each is made by `call`."""
    return {"calls": list(calls)}


def when(*replies: Reply, system: str = "", user: str = "") -> dict[str, Any]:
    """Return a rule that gives `replies` only to the conversations that match it.

    The system prompt must contain `system`, and the latest user message must contain `user`.
    """
    return {"system": system, "user": user, "replies": list(replies)}


def script(file: str | os.PathLike[str], *replies: Reply) -> str:
    """Write a script of replies to a `.json` file, and return the model name that plays it.

    `replies` can include rules made by `when`. Raises `ModelError` if a reply is malformed.

        model = script(tmp_path / "model.json", call("add", a=2, b=3), "It is 5.")
    """
    parts: dict[str, list[Reply]] = {"replies": [], "rules": []}
    for reply in replies:
        parts["rules" if isinstance(reply, dict) and "replies" in reply else "replies"] += [reply]
    Path(file).write_text(json.dumps(jsonable(parts)), encoding="utf-8")
    return choose_model(f"script:{file}")


@dataclass(frozen=True)
class Call:
    """One call of a run. As in `callboard tasks show`, a long input or value is shortened."""

    kind: str
    """The kind of call, such as `tool`, `model`, `subagent`, `flow` or `question`."""
    target: str
    """The name of what was called."""
    status: str
    """The status of the call, such as `done` or `failed`."""
    input: Any
    """The arguments of a tool, or the task of an agent or a flow."""
    value: Any
    """What a tool returned, or what an agent or a flow answered."""
    error: str
    """Why the call failed, or why it is not running."""


@dataclass(frozen=True)
class Run(Result):
    """A `Result`, with all the calls that the task made."""

    tree: tuple[Call, ...] = ()
    """Every call below the task, each after its parent."""

    def calls(self, target: str) -> list[Call]:
        """Return the calls of the tool, subagent or flow that is named `target`."""
        return [call for call in self.tree if call.target == target]


class AgentRunner:
    """The type of the fixture `run_agent`. Call it to run one task.

    def test_adding(run_agent):
        run = run_agent("What is 2 + 3?", call("add", a=2, b=3), "It is 5.")
        assert run.calls("add")[0].value == 5
    """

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
        """Run `task` with a model that gives `replies`. `options` are as in `Runtime.run`.

        The task's questions get `answers`, in order. With no answers, a run that asks a question
        ends as `waiting`. With too few answers, the test fails.
        """
        if replies:
            options["model"] = script(next(self._scripts), *replies)
        options.setdefault("cwd", self._workspace)

        async def run() -> Run:
            async with open_runtime(marketplaces=[self._marketplace]) as runtime:
                started = await runtime.start(task, **options)
                result = await started.wait(
                    unattended=True, on_question=_question_handler(list(answers))
                )
                return Run(**vars(result), tree=tuple(_descendants(await started.show())))

        return block_on(run)


def _question_handler(answers: list[Any]) -> QuestionHandler | None:
    def answer(question: QuestionEvent) -> Any:
        assert answers, f"`answers` has nothing left for the question: {question['text']}"
        return answers.pop(0)

    return answer if answers else None


def _descendants(task: TaskInfo) -> Iterator[Call]:
    for child in task["children"]:
        yield Call(
            kind=child["kind"],
            target=child["target"],
            status=child["status"],
            input=child["input"],
            value=child.get("answer", child.get("value")),
            error=child["reason"],
        )
        yield from _descendants(child)


@pytest.fixture
def callboard_home(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Path:
    """Use an empty `CALLBOARD_HOME`, which has none of your plugins, tasks or settings."""
    home = tmp_path_factory.mktemp("callboard")
    monkeypatch.setenv("CALLBOARD_HOME", str(home))
    monkeypatch.delenv("CALLBOARD_MODEL", raising=False)
    return home


@pytest.fixture
def marketplace(pytestconfig: pytest.Config) -> Path:
    """Return the folder under test, which is pytest's root. Override this fixture to change it."""
    return pytestconfig.rootpath


@pytest.fixture
def run_agent(marketplace: Path, callboard_home: Path, tmp_path: Path) -> AgentRunner:
    """Return a function that runs the marketplace's agent, with `tmp_path` as its workspace."""
    return AgentRunner(marketplace, tmp_path, callboard_home)
