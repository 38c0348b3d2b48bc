"""A picture that a tool returns, for a model to look at.

A conversation as every model client sees it, whatever its provider's format.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Protocol

from callboard_bus import Data, Refusal
from callboard_bus.codec import carry, unpack

MAX_IMAGE_BYTES = 15 * 2**18
"""3.75 MiB, which base64 makes the 5 MiB that the strictest provider accepts."""

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)


class Image:
    """A PNG, JPEG, GIF or WebP, from its bytes or its path. As text, it is a short description.

    Raises ValueError for anything else, and for more than 3.75 MiB.
    """

    __slots__ = ("data", "media_type")

    def __init__(self, source: bytes | str | PathLike[str]) -> None:
        if isinstance(source, str | PathLike):
            with open(source, "rb") as file:
                source = file.read(MAX_IMAGE_BYTES + 1)
        self.data = bytes(memoryview(source))
        if len(self.data) > MAX_IMAGE_BYTES:
            raise ValueError("an image may have at most 3.75 MiB: scale it down, or use JPEG")
        if not (found := _SIGNATURE.match(self.data)):
            raise ValueError("an image must be a PNG, JPEG, GIF or WebP: convert it to one")
        self.media_type = f"image/{found.lastgroup}"

    def base64(self) -> str:
        return b64encode(self.data).decode()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Image) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        return f"[image: {self.media_type}, {len(self.data)} bytes]"


carry(33, Image, lambda image: [image.media_type, image.data], lambda parts: Image(parts[1]))


def images_in(packed: bytes) -> tuple[Image, ...]:
    """The images anywhere in a packed value, in order. One that names no media type is not read."""
    return tuple(_find(unpack(packed))) if b"image/" in packed else ()


def _find(value: Any) -> list[Image]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [image for part in value for image in _find(part)]
    return [value] if isinstance(value, Image) else []


class ModelError(Refusal):
    """The model gave no usable reply, after whatever retries were worth making."""


class ContextOverflow(ModelError):
    """The endpoint refused the conversation as too long."""

    window: int | None = None
    """How many tokens it would take, if it said."""


class Usage(Data):
    """Tokens and cost are None when no endpoint reported them: unknown is not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    calls: int = 0
    cached_tokens: int | None = None
    """Those of the input tokens that were read from a prompt cache."""
    cache_write_tokens: int | None = None
    """Those of the input tokens that were written to one."""

    def __add__(self, other: "Usage") -> "Usage":
        def total(a: Any, b: Any) -> Any:
            return b if a is None else a + (b or 0)

        return Usage(
            input_tokens=total(self.input_tokens, other.input_tokens),
            output_tokens=total(self.output_tokens, other.output_tokens),
            cost=total(self.cost, other.cost),
            calls=self.calls + other.calls,
            cached_tokens=total(self.cached_tokens, other.cached_tokens),
            cache_write_tokens=total(self.cache_write_tokens, other.cache_write_tokens),
        )

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)


class Settings(Data, extra="forbid"):
    temperature: float | None = None
    seed: int | None = None
    max_tokens: int | None = None
    effort: str | None = None
    """How hard the model is asked to think. Left out if the server refuses it."""
    extra_body: dict[str, Any] = {}


class ToolCall(Data):
    id: str
    """Not blank, and unique in its conversation."""
    name: str
    arguments: dict[str, Any] = {}
    problem: str = ""
    """Why the arguments could not be read. Such a call is answered with this, and never run."""


class UserMessage(Data):
    text: str


class AssistantMessage(Data):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage(calls=1)
    origin: str = ""
    """The model that wrote it. Only that model is sent `extra` again."""
    extra: dict[str, Any] = {}
    """Whatever else the provider's message held, such as reasoning state."""
    truncated: bool = False
    """The model ran out of tokens before it had finished."""
    queued: float = 0
    """Seconds spent waiting for a permit, a connection or a retry."""
    seconds: float = 0
    """Seconds spent on requests."""


class ToolMessage(Data):
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


ChatMessage = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ModelRequest:
    system: str
    messages: Sequence[ChatMessage]
    tools: Sequence[ToolDefinition] = ()
    settings: Settings = field(default_factory=Settings)
    output: dict[str, Any] | None = None
    """The JSON schema that a final answer must follow."""
    on_text: Callable[[str | None], None] | None = None
    """Given each piece of text as it streams, and None when a partial turn is discarded."""


class Model(Protocol):
    async def complete(self, request: ModelRequest) -> AssistantMessage:
        """One whole turn, or `ModelError`. Cancelling it closes the request."""
