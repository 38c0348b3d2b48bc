"""The messages that every tool host handles."""

from typing import Any, Literal

from pydantic import Field

from callboard_bus import Data, Message, Refusal

from .specs import Code

Policy = Literal["on-request", "auto-edit", "auto", "on-failure", "never", "yolo"]


class InvalidArguments(Refusal):
    """The arguments do not match the tool's schema. The message is written for a model."""


class ToolResult(Data):
    """The result of a tool call. Return one to give flows a value and the model a different text.

    return ToolResult(value=rows, text=f"Found {len(rows)} rows.")
    """

    value: Any = None
    text: str | None = None
    """The text that a model reads, if it differs from `value` as text or JSON."""
    error: str = ""
    fault: Literal["", "arguments", "tool", "protocol", "transport", "timeout"] = ""
    """The source of `error`. After `transport`, it is unknown whether the tool ran."""
    traceback: str = ""
    metadata: dict[str, Any] = Field(default_factory=dict)
    """Data for hooks and flows. A model does not read it."""


class Check(Message[dict[str, Any]]):
    """Validates arguments without running the tool. The reply is what the tool would receive."""

    tool: str
    arguments: dict[str, Any]
    code: Code | None = None
    """`ToolSpec.code`, by which the host of a Python tool finds it."""


class Preview(Message[ToolResult]):
    """Asks what a call would do, as text for the user who approves it. It has no side effects."""

    tool: str
    arguments: dict[str, Any]
    code: Code | None = None
    workspace: str = ""
    overlay: str = ""


class Execute(Message[ToolResult]):
    """Validates the arguments and runs the tool. Cancelling the request stops the tool."""

    tool: str
    arguments: dict[str, Any]
    code: Code | None = None
    """`ToolSpec.code`, by which the host of a Python tool finds it."""
    key: str = ""
    """An idempotency key, which is the same on every attempt at one call."""
    workspace: str = ""
    overlay: str = ""
