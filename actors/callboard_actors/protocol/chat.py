"""Chat messages, images and model requests, in a form that is independent of the provider."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Protocol

from callboard_bus import Data, Refusal
from callboard_bus.codec import register_extension, unpack

MAX_IMAGE_BYTES = 15 * 2**18
"""3.75 MiB. In base64 this becomes 5 MiB, which is the limit of the strictest provider."""

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)


class Image:
    """An image that a tool returns for a model to see. As text, it is a short description.

    `source` is the bytes or the path of a PNG, JPEG, GIF or WebP file. Any other format, or more
    than 3.75 MiB, raises `ValueError`.

        return {"peaks": peaks, "plot": Image("spectrum.png")}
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
        """Return the image's bytes in base64."""
        return b64encode(self.data).decode()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Image) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        return f"[image: {self.media_type}, {len(self.data)} bytes]"


register_extension(
    33, Image, lambda image: [image.media_type, image.data], lambda parts: Image(parts[1])
)


def images_in(packed: bytes) -> tuple[Image, ...]:
    """Return all images in a packed value, in order. It is unpacked only if it may have any."""
    return tuple(_find(unpack(packed))) if b"image/" in packed else ()


def _find(value: Any) -> list[Image]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [image for part in value for image in _find(part)]
    return [value] if isinstance(value, Image) else []


class ModelError(Refusal):
    """The model gave no usable reply, even after any retries."""


class ContextOverflow(ModelError):
    """The endpoint refused the conversation as too long."""

    window: int | None = None
    """The size of the context window in tokens, if the endpoint reported it."""


class Usage(Data):
    """The tokens and cost of model calls. A value is None, not zero, if no endpoint reported it."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    calls: int = 0
    cached_tokens: int | None = None
    """The input tokens that were read from a prompt cache."""
    cache_write_tokens: int | None = None
    """The input tokens that were written to a prompt cache."""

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
        """The sum of the input and output tokens that were reported."""
        return (self.input_tokens or 0) + (self.output_tokens or 0)


class Settings(Data, extra="forbid"):
    """The sampling settings of a model request. None leaves a setting at its default."""

    temperature: float | None = None
    seed: int | None = None
    max_tokens: int | None = None
    effort: str | None = None
    """The reasoning effort. It is left out of the request if the server rejects it."""
    extra_body: dict[str, Any] = {}
    """Further fields for the body of the request."""


class ToolCall(Data):
    """A call of a tool that a model requested."""

    id: str
    """An id that is not blank and is unique in its conversation."""
    name: str
    arguments: dict[str, Any] = {}
    problem: str = ""
    """Why the arguments could not be parsed. Such a call never runs, and this is its result."""


class UserMessage(Data):
    """A message to the model from the user, a hook or a background task."""

    text: str


class AssistantMessage(Data):
    """A reply of the model."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage(calls=1)
    origin: str = ""
    """The model that wrote the message. `extra` is sent back only to that model."""
    extra: dict[str, Any] = {}
    """The other fields of the provider's message, such as reasoning state."""
    truncated: bool = False
    """True if the model reached its output limit before it finished."""
    queued: float = 0
    """Seconds spent waiting for a permit, a connection or a retry."""
    seconds: float = 0
    """Seconds spent on requests."""


class ToolMessage(Data):
    """The result of a `ToolCall`, as the model reads it."""

    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


ChatMessage = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    """The description of a tool that is sent to a model."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """The input for one turn of a model."""

    system: str
    messages: Sequence[ChatMessage]
    tools: Sequence[ToolDefinition] = ()
    settings: Settings = field(default_factory=Settings)
    output: dict[str, Any] | None = None
    """The JSON schema that a final answer must follow."""
    on_text: Callable[[str | None], None] | None = None
    """Called with each piece of streamed text, and with None when a partial turn is discarded."""


class Model(Protocol):
    """The interface of every model client."""

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        """Return one whole turn, or raise `ModelError`. Cancelling this closes the request."""
