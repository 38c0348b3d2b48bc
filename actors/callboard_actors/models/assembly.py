"""Assembles the events of a stream into one model turn, for any wire format. It does no I/O.

- The turn is classified once, from its content, after the stream has ended.
- Arguments are never completed or guessed. A tool call that cannot be parsed has a `problem`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from pydantic_core import from_json

from ..protocol.chat import AssistantMessage, ToolCall, Usage
from .config import Profile
from .history import CallIds
from .retry import RequestFailure


class TurnAssembly(ABC):
    """A turn that is being streamed. Pass each event's data to `add`, and then call `finish`."""

    expected: ClassVar[str]
    """A description of a valid event, for error messages."""

    def __init__(self, on_text: Callable[[str], None] | None = None) -> None:
        self.progress = 0
        """A counter that grows whenever the model produces content."""
        self.ended = False
        self.finish_reason = ""
        """Why the turn ended, in the terms of Chat Completions where it has one."""
        self._on_text = on_text
        self._text: list[str] = []
        self._usage: dict[str, Any] = {}

    @property
    def has_text(self) -> bool:
        return bool(self._text)

    def add(self, data: bytes) -> None:
        """Add one chunk, or a whole unstreamed response. Raise `RequestFailure` for an error."""
        if self.ended or data == b"[DONE]":
            self.ended = True
            return
        try:
            text = self._add_chunk(from_json(data))
        except (ValueError, TypeError, AttributeError, LookupError):
            shown = data.decode(errors="replace")
            raise RequestFailure(f"it sent something other than {self.expected}: {shown}") from None
        if text:
            self.progress += 1
            self._text.append(text)
            if self._on_text:
                self._on_text(text)

    def finish(self, origin: str, ids: CallIds, prices: Profile) -> AssistantMessage:
        """Return the turn, or raise `RequestFailure` if the events do not make a complete one."""
        text, reason = "".join(self._text), self.finish_reason
        if not self.ended and not reason:
            raise RequestFailure("the stream closed before the turn ended", transient=True)
        if reason in ("error", "abort", "content_filter", "refusal"):
            raise RequestFailure(
                f"the turn ended with {reason!r}", transient=reason in ("error", "abort")
            )
        calls, extra = self._read_calls(ids)
        if not text and not calls and reason != "stop":
            if reason == "length":
                raise RequestFailure(
                    "it ran out of tokens before saying anything; raise max_tokens"
                )
            raise RequestFailure(
                "the reply was empty; the conversation may be too long", transient=True
            )

        usage = self._read_usage()
        if (cost := prices.cost(usage)) is not None:
            usage = usage.model_copy(update={"cost": cost})
        return AssistantMessage(
            text=text,
            calls=tuple(calls),
            usage=usage,
            origin=origin,
            extra=extra,
            truncated=reason == "length",
        )

    @abstractmethod
    def _add_chunk(self, chunk: dict[str, Any]) -> str:
        """Add one event, and return the text that it adds to the answer."""

    @abstractmethod
    def _read_calls(self, ids: CallIds) -> tuple[list[ToolCall], dict[str, Any]]:
        """Return the tool calls, and the other fields that the server may require back."""

    @abstractmethod
    def _read_usage(self) -> Usage: ...


def parse_arguments(arguments: str) -> tuple[dict[str, Any], str]:
    """Return the parsed arguments and an error message, which is empty if they are valid."""
    try:
        value = from_json(arguments.strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        return {}, f"The arguments are not valid JSON ({error})."
    if isinstance(value, dict | None):
        return value or {}, ""
    return {}, "The arguments are not a JSON object."


def read_call(id: str, name: str, written: str, cut_off: bool) -> ToolCall:
    """Return a tool call from its streamed parts, with a `problem` if it must not run."""
    arguments, problem = parse_arguments(written)
    if cut_off and (problem or not written):
        problem = "The call was cut off by the limit on output tokens."
    if not name:
        problem = "The call names no tool."
    problem = problem and f"{problem} Nothing was run."
    return ToolCall(id=id, name=name or "unnamed", arguments=arguments, problem=problem)


def tokens(usage: Any, key: str) -> int | None:
    """Return a token count that a server reported, or None if it is not a valid number."""
    value: Any = usage.get(key) if isinstance(usage, dict) else None
    return int(value) if type(value) in (int, float) and 0 <= value < 2**63 else None
