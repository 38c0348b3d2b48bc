"""What a request may say about how a task is run."""

from typing import Any, cast

from pydantic import BaseModel, ConfigDict

from callboard_actors.flows.flow import Flow
from callboard_actors.protocol.tools import Policy

from ...client.options import RunOptions
from ..errors import Refused


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Options(Body):
    """Those of `callboard run`. One that is left out or empty is as the server was started."""

    agent: str | None = None
    model: str | None = None
    flow: str | None = None
    flow_options: dict[str, Any] = {}
    add: list[str] = []
    remove: list[str] = []
    approval: Policy | None = None
    allow: list[str] = []
    instructions: str | None = None
    settings: dict[str, Any] = {}
    limits: dict[str, float | None] = {}
    cwd: str | None = None

    def given(self) -> RunOptions:
        given = {k: v for k, v in self if v and k in RunOptions.__optional_keys__}
        if self.flow:
            given["flow"] = Flow(self.flow, **self.flow_options)
        elif self.flow_options:
            raise Refused(400, "input_invalid", "`flow_options` need a `flow`. Name one.")
        return cast(RunOptions, given)


class Created(BaseModel):
    id: str


def require(task: Any, name: str) -> None:
    if task is None or (isinstance(task, str) and not task.strip()):
        raise Refused(400, "input_invalid", f"`{name}` is empty. Say what to do.")
