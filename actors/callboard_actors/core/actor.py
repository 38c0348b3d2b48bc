"""The base class of actors, and the discovery of their handlers and constructor arguments."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, Unpack, get_type_hints

import trio
from pydantic import TypeAdapter, ValidationError

from callboard_bus import CodecError, Delivery, Message
from callboard_bus.codec import explain, unpack
from callboard_bus.messages import adapter, classes, per_class, wire_name

from .ref import Accepted, Ref, Spawned
from .supervision.policy import Supervision

if TYPE_CHECKING:
    from .mailbox import Cell
    from .system import SpawnOptions, System

Method = Callable[[Any, Any], Awaitable[Any]]
Handlers = dict[str, tuple[type[Message[Any]], Callable[..., Any], bool]]
"""For each wire name: the message class, the method, and whether that is an inline handler."""
AnyMethod = TypeVar("AnyMethod", bound=Method)
AnyInlineMethod = TypeVar("AnyInlineMethod", bound=Callable[[Any, Any, Delivery], None])


def handler(method: AnyMethod) -> AnyMethod:
    """Mark an actor's `async def` method as the handler of a message class.

    The annotation of the method's one parameter names the message class, or a union of several. The
    return value is the reply to an ask. Spawning the actor fails if the method has another form.

        @handler
        async def add(self, message: Add) -> int:
            return self.total + message.amount
    """
    method.__dict__["is_handler"] = True
    trio.lowlevel.disable_ki_protection(method)  # Ctrl-C must interrupt a busy handler.
    return method


def inline_handler(method: AnyInlineMethod) -> AnyInlineMethod:
    """Mark `def method(self, message, caller)` as a handler that needs no trio task.

    It is called as soon as its message arrives, so it must not block. It answers an ask through the
    `Delivery` that it is given, at once or later. Only Callboard's own actors use this.
    """
    method.__dict__.update(is_handler=True, is_inline=True)
    return method


class BaseActor(Generic[Accepted]):
    """An object with private state, whose handlers receive messages from its mailbox.

    If a handler raises during an ask, the asker gets a `RemoteError` and the actor continues. If it
    raises during a tell, the actor crashes. A restart creates a new instance from the same
    arguments, and that instance handles the messages that were still queued.
    """

    kind: ClassVar[str] = "actor"
    """The category that `ps` shows for this actor."""
    concurrency: ClassVar[float] = 1
    """How many messages may be handled at once. Use `math.inf` for no limit."""
    supervision: ClassVar[Supervision | None] = None
    """How the children of this actor are restarted."""

    _cell: Cell

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        classes[wire_name(cls)] = cls

    @cached_property
    def ref(self) -> Ref[Accepted]:
        """This actor's own `Ref`, which it can send to others."""
        system = self._cell.node.system
        return Ref(self._cell.id, system.address, system)

    async def on_start(self) -> None:
        """Run before the first message. Raising fails the spawn, or is a crash on a restart."""

    async def on_stop(self) -> None:
        """Run after the last message, also after a crash, but not if the process is killed.

        An exception is logged. The method is cancelled after 3 seconds.
        """

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        """Hold resources, such as connections and nurseries, for as long as the actor runs.

        One task enters this context before `on_start`, and is cancelled after `on_stop`. If the
        context raises, the actor crashes.
        """
        yield

    async def spawn(
        self, cls: type[BaseActor[Spawned]], *arguments: Any, **options: Unpack[SpawnOptions]
    ) -> Ref[Spawned]:
        """Start `cls(*arguments)` as a child, which stops when this actor stops or restarts.

        The options and errors are those of `Runtime.spawn`.
        """
        options.setdefault("supervision", self.supervision)
        return await self._cell.node.system.spawn(cls, *arguments, parent=self.ref, **options)

    async def subscribe(self, topic: str) -> None:
        """Receive the messages of `topic` as tells, until this actor stops or restarts."""
        await self._cell.subscribe(topic)

    def exit(self) -> None:
        """End this actor normally, at the handler's next `await` or when it returns."""
        self._cell.end()


class SystemActor(BaseActor):
    """The base class of Callboard's own actors, which have access to their node's `System`."""

    @cached_property
    def system(self) -> System:
        return self._cell.node.system


@per_class
def handlers_of(cls: type[BaseActor]) -> Handlers:
    """Return the message class and handler method for each wire name that `cls` handles."""
    table: Handlers = {}
    for ancestor in reversed(cls.__mro__):
        for name, method in vars(ancestor).items():
            if inspect.isfunction(method) and method.__dict__.get("is_handler"):
                for message in _messages_of(method):
                    table[wire_name(message)] = (
                        message,
                        getattr(cls, name),
                        "is_inline" in vars(method),
                    )
    return table


def _messages_of(method: Method) -> tuple[type[Message[Any]], ...]:
    is_inline = "is_inline" in vars(method)
    if not (is_inline or inspect.iscoroutinefunction(method)):
        raise TypeError(f"The handler {method.__qualname__} must be an `async def`.")
    hints = get_type_hints(method)
    parameters = list(inspect.signature(method).parameters)[1:]
    hint: Any = hints.get(parameters[0]) if is_inline or len(parameters) == 1 else None
    messages = getattr(hint, "__args__", (hint,))
    if not all(isinstance(cls, type) and issubclass(cls, Message) for cls in messages):
        raise TypeError(
            f"The handler {method.__qualname__} must take one parameter besides self, annotated "
            "with a Message class."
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
    """Create an instance, validating its arguments against the annotations of `__init__`."""
    arguments = unpack(packed)
    for index, (name, validator) in enumerate(_parameters_of(cls)[: len(arguments)]):
        try:
            arguments[index] = validator.validate_python(arguments[index], by_name=True)
        except ValidationError as error:
            raise CodecError(
                f"The argument {name} of {cls.__name__} is not valid: {explain(error)}"
            ) from None
    actor = cls.__new__(cls)
    actor._cell = cell
    cls.__init__(actor, *arguments)
    return actor
