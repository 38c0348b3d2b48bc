"""What a user subclasses."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, Unpack, get_type_hints

import trio
from pydantic import TypeAdapter, ValidationError

from callboard_bus import CodecError, Message
from callboard_bus.codec import explain, unpack
from callboard_bus.messages import adapter, classes, per_class, wire_name

from .ref import Ref
from .supervision.policy import Supervision

if TYPE_CHECKING:
    from .mailbox import Cell
    from .system import SpawnOptions, System

Method = Callable[[Any, Any], Awaitable[Any]]
Handlers = dict[str, tuple[type[Message[Any]], Method]]
AnyMethod = TypeVar("AnyMethod", bound=Method)
AnyActor = TypeVar("AnyActor", bound="BaseActor")


def handler(method: AnyMethod) -> AnyMethod:
    """Mark `async def method(self, message: SomeMessage)` as the handler of that message class."""
    method.__dict__["is_handler"] = True
    trio.lowlevel.disable_ki_protection(method)  # Ctrl-C must reach one that never yields.
    return method


class BaseActor:
    """State, and handlers that are given one message at a time.

    A handler that raises during an ask gives its asker a `RemoteError`, and the actor lives on.
    One that raises during a tell crashes the actor. A restart makes a new instance from the same
    arguments, which takes over the messages that had not been started on.
    """

    kind: ClassVar[str] = "actor"
    concurrency: ClassVar[float] = 1
    """How many messages may be handled at once; `math.inf` for no limit."""
    supervision: ClassVar[Supervision | None] = None
    """How the children of this actor are restarted."""

    _cell: Cell

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        classes[wire_name(cls)] = cls

    @cached_property
    def ref(self) -> Ref[Self]:
        system = self._cell.host.system
        return Ref(self._cell.id, system.address, system)

    async def on_start(self) -> None:
        """Runs before the first message. Raising fails the spawn, or counts as a crash."""

    async def on_stop(self) -> None:
        """Runs after the last message, after a crash too, but not if the process is killed."""

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        """Held open by one task, from before `on_start` until it is cancelled after `on_stop`.

        The place for connections and nurseries. Raising crashes the actor.
        """
        yield

    async def spawn(
        self, cls: type[AnyActor], *arguments: Any, **options: Unpack[SpawnOptions]
    ) -> Ref[AnyActor]:
        """Start a child, which is stopped when this actor stops or restarts."""
        options.setdefault("supervision", self.supervision)
        return await self._cell.host.system.spawn(cls, *arguments, parent=self.ref, **options)

    async def subscribe(self, topic: str) -> None:
        """Have what is published on `topic` told to this actor, until it stops or restarts."""
        await self._cell.follow(topic)

    def exit(self) -> None:
        """End normally at the handler's next `await`, or when it returns."""
        self._cell.end()


class SystemActor(BaseActor):
    """The base of Callboard's own actors, which use the whole `System` of their node."""

    @cached_property
    def system(self) -> System:
        return self._cell.host.system


@per_class
def handlers_of(cls: type[BaseActor]) -> Handlers:
    table: Handlers = {}
    for ancestor in reversed(cls.__mro__):
        for name, method in vars(ancestor).items():
            if inspect.isfunction(method) and method.__dict__.get("is_handler"):
                for message in _messages_of(method):
                    table[wire_name(message)] = message, getattr(cls, name)
    return table


def _messages_of(method: Method) -> tuple[type[Message[Any]], ...]:
    if not inspect.iscoroutinefunction(method):
        raise TypeError(f"the handler {method.__qualname__} must be an `async def`")
    hints = get_type_hints(method)
    parameters = list(inspect.signature(method).parameters)[1:]
    hint: Any = hints.get(parameters[0]) if len(parameters) == 1 else None
    messages = getattr(hint, "__args__", (hint,))
    if not all(isinstance(cls, type) and issubclass(cls, Message) for cls in messages):
        raise TypeError(
            f"the handler {method.__qualname__} must take one parameter besides self, "
            "annotated with a Message class"
        )
    return messages


@per_class
def _parameters_of(cls: type[BaseActor]) -> list[tuple[str, TypeAdapter[Any]]]:
    try:
        hints = get_type_hints(cls.__init__)
    except NameError:
        hints = {}
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    named = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [(name, adapter(hints.get(name, Any))) for name in named]


def build(cls: type[BaseActor], packed: bytes, cell: Cell) -> BaseActor:
    """Make an instance, with its arguments validated against the annotations of `__init__`."""
    arguments = unpack(packed)
    for index, (name, validator) in enumerate(_parameters_of(cls)[: len(arguments)]):
        try:
            arguments[index] = validator.validate_python(arguments[index], by_name=True)
        except ValidationError as error:
            raise CodecError(f"the argument {name} of {cls.__name__}: {explain(error)}") from None
    actor = cls.__new__(cls)
    actor._cell = cell
    cls.__init__(actor, *arguments)
    return actor
