"""The request and response models that several routes share, including the options of a run."""

from typing import Any, cast

from pydantic import BaseModel, ConfigDict

from callboard_actors.flows.flow import Flow
from callboard_actors.protocol.tools import Policy

from ...client.options import RunOptions
from ..errors import ApiError


class RequestBody(BaseModel):
    """The base class of request bodies. Unknown fields are rejected."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class RunOptionsBody(RequestBody):
    """The options of `callboard run`. A missing or empty option has the server's default."""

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
        """Return the options that the request sets."""
        given = {k: v for k, v in self if v and k in RunOptions.__optional_keys__}
        if self.flow:
            given["flow"] = Flow(self.flow, **self.flow_options)
        elif self.flow_options:
            raise ApiError(400, "input_invalid", "`flow_options` requires `flow`. Set both.")
        return cast(RunOptions, given)


class Created(BaseModel):
    """The id of the task or conversation that a request created or changed."""

    id: str


def require_value(value: Any, name: str) -> None:
    """Raise `ApiError` if `value`, which is the field `name`, is missing or blank."""
    if value is None or (isinstance(value, str) and not value.strip()):
        raise ApiError(400, "input_invalid", f"`{name}` is empty. Say what to do.")
