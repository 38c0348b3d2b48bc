"""A model that replies from a script that the user wrote.

The model has no state: a reply depends only on the request. One script can therefore serve any
number of conversations at once, on any node, and continues from the right place after a resume.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Self

import trio
from pydantic import Field, JsonValue, ValidationError, model_validator

from callboard_bus import Data

from ..config.documents import read_document
from ..protocol.chat import (
    AssistantMessage,
    ChatMessage,
    ModelError,
    ModelRequest,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from .config import ModelConfigError
from .history import CallIds, repair

_PLACEHOLDER = re.compile(r"\{\{\s*(user|system|tools|results)\s*\}\}")

Seconds = Annotated[float, Field(ge=0)]


class ScriptedCall(Data, extra="forbid"):
    """A tool call in a scripted reply."""

    tool: str
    arguments: dict[str, JsonValue] = {}


class Tokens(Data, extra="forbid"):
    """The usage that a scripted reply reports."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class ScriptedReply(Data, extra="forbid", coerce_numbers_to_str=True):
    """One scripted turn: text, tool calls or an error."""

    text: str = ""
    calls: list[ScriptedCall] = []
    error: str = ""
    latency: Seconds | None = None
    usage: Tokens | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, reply: Any) -> Any:
        """Expand the short forms: bare text, and a single call that is written inline."""
        if not isinstance(reply, dict):
            return {"text": reply}
        if "tool" not in reply:
            return reply
        rest = dict(reply)
        call = {key: rest.pop(key) for key in ScriptedCall.model_fields if key in rest}
        if "calls" in rest:
            raise ValueError("write either `tool` or `calls`")
        return {**rest, "calls": [call]}


class Rule(Data, extra="forbid", coerce_numbers_to_str=True):
    """The replies for requests whose system prompt and last user message contain given text."""

    system: str = ""
    user: str = ""
    replies: Annotated[list[ScriptedReply], Field(min_length=1)]


class Script(Data, extra="forbid"):
    """The contents of a script file."""

    replies: list[ScriptedReply] = []
    rules: list[Rule] = []
    latency: Seconds = 0
    usage: Tokens = Tokens()

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, script: Any) -> Any:
        if not isinstance(script, list | dict):
            raise ValueError("write a list of replies, or a mapping with `replies` or `rules`")
        return {"replies": script} if isinstance(script, list) else script

    @model_validator(mode="after")
    def _has_replies(self) -> Self:
        if not self.replies and not self.rules:
            raise ValueError("write at least one reply")
        return self

    def reply_to(self, request: ModelRequest) -> ScriptedReply | None:
        """Return the next reply of the first rule that matches, or else of `replies`."""
        replies, messages = self.replies, request.messages
        for rule in self.rules:
            if rule.system in request.system and rule.user in _user_text(messages):
                replies = rule.replies
                if rule.user:
                    messages = _since_last(UserMessage, messages)
                break
        turn = sum(type(message) is AssistantMessage for message in messages)
        return replies[turn % len(replies)] if replies else None


class ScriptedModel:
    """A model that answers from a script, or from a file that it reads again after each change."""

    def __init__(self, script: Script | Path) -> None:
        self._script = script
        self._name = f"script:{script}" if isinstance(script, Path) else "script"

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        script = read_script(self._script) if isinstance(self._script, Path) else self._script
        reply = script.reply_to(request)
        if reply is None:
            raise ModelError(
                f"{self._name}: no rule matches {_user_text(request.messages)[:200]!r}. "
                "Add a rule, or `replies` for everything else."
            )
        await trio.sleep(script.latency if reply.latency is None else reply.latency)
        if reply.error:
            raise ModelError(reply.error)
        text = _fill(reply.text, request)
        if text and request.on_text:
            request.on_text(text)
        ids = CallIds(request.messages)
        calls = tuple(
            ToolCall(id=ids.claim(), name=call.tool, arguments=_fill(call.arguments, request))
            for call in reply.calls
        )
        usage = Usage(calls=1, **vars(reply.usage or script.usage))
        return AssistantMessage(text=text, calls=calls, usage=usage, origin=self._name)


def read_script(path: Path) -> Script:
    """Return the script in a JSON or YAML file, or raise `ModelConfigError` with the reason."""
    try:
        status = path.stat()
        return _parse(path, status.st_mtime_ns, status.st_size)
    except ValidationError as error:
        raise ModelConfigError.invalid(path, error) from None
    except OSError as error:
        raise ModelConfigError(f"The script {path} cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise ModelConfigError(f"The script {path} is nested too deeply.") from None
    except ValueError as error:
        raise ModelConfigError(f"The script {path} cannot be read: {error}") from None


@lru_cache(maxsize=32)
def _parse(path: Path, modified: int, size: int) -> Script:
    return Script.model_validate(read_document(path))


def _since_last(kind: type, messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    return list(takewhile(lambda message: type(message) is not kind, reversed(messages)))[::-1]


def _user_text(messages: Sequence[ChatMessage]) -> str:
    return next((m.text for m in reversed(messages) if type(m) is UserMessage), "")


def _fill(value: Any, request: ModelRequest) -> Any:
    """Replace the placeholders in every string of `value`. Inserted text is not expanded again."""
    match value:
        case str():
            return _PLACEHOLDER.sub(lambda found: _placeholder_value(found[1], request), value)
        case dict():
            return {key: _fill(item, request) for key, item in value.items()}
        case list():
            return [_fill(item, request) for item in value]
    return value


def _placeholder_value(name: str, request: ModelRequest) -> str:
    match name:
        case "user":
            return _user_text(request.messages)
        case "system":
            return request.system
        case "tools":
            return ", ".join(tool.name for tool in request.tools)
    latest = _since_last(AssistantMessage, repair(request.messages))
    return "\n".join(message.text for message in latest if type(message) is ToolMessage)
