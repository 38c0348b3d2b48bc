"""The messages that every actor which serves tools answers."""

from typing import Any, Literal

from callboard_bus import Data, Message, Refusal

from .specs import Code

Policy = Literal["on-request", "auto-edit", "auto", "on-failure", "never", "yolo"]


class InvalidArguments(Refusal):
    """The arguments do not fit the tool's schema. The text is written for a model to read."""


class ToolResult(Data):
    value: Any = None
    text: str | None = None
    """What a model reads, when that is not simply `value` as text or JSON."""
    error: str = ""
    fault: Literal["", "arguments", "tool", "protocol", "transport", "timeout"] = ""
    """Whose fault `error` is. After `transport`, nobody knows whether the tool ran."""
    traceback: str = ""
    metadata: dict[str, Any] = {}
    """For hooks and flows. A model does not read it."""


class Check(Message[dict[str, Any]]):
    """Validate arguments without running anything. Replies with what the tool would be given."""

    tool: str
    arguments: dict[str, Any]
    code: Code | None = None
    """`ToolSpec.code`, by which the host of a Python tool finds it."""


class Preview(Message[ToolResult]):
    """Say what a call would do, as text for a person who is asked to allow it. Has no effect."""

    tool: str
    arguments: dict[str, Any]
    code: Code | None = None
    workspace: str = ""
    overlay: str = ""


class Execute(Message[ToolResult]):
    """Validate the arguments and run the tool. Cancelling the ask stops the tool."""

    tool: str
    arguments: dict[str, Any]
    code: Code | None = None
    """`ToolSpec.code`, by which the host of a Python tool finds it."""
    key: str = ""
    """The same on every attempt at one call."""
    workspace: str = ""
    overlay: str = ""
