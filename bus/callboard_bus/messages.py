"""The base classes of messages, and the names that identify their classes on the wire."""

import types
import weakref
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter

Reply = TypeVar("Reply")
Message_co = TypeVar("Message_co", covariant=True)
Reply_co = TypeVar("Reply_co", covariant=True)

MAIN_ALIAS = "__callboard_main__"
"""The module name under which a worker node imports the user's main script."""

classes: weakref.WeakValueDictionary[str, type[Any]] = weakref.WeakValueDictionary()
"""Every message and actor class that this process has defined, by wire name."""


def per_class(function: Callable[[Any], Reply]) -> Callable[[Any], Reply]:
    """Cache the result of a function for each class that it is called with."""
    return cache(function)


@per_class
def wire_name(cls: type) -> str:
    """Return `module:qualname`. The main script has the same module name in every process."""
    module = "__main__" if cls.__module__ == MAIN_ALIAS else cls.__module__
    return f"{module}:{cls.__qualname__}"


class Data(BaseModel):
    """An immutable record that is sent inside messages."""

    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)


class Message(BaseModel, Generic[Reply]):
    """The base class of messages: pydantic models that can be sent to an actor.

    The type parameter is the type of the reply, which `ask` validates. Define a message at the top
    level of a module, so that other processes can import it.

        class Add(Message[int]):
            amount: int
    """

    model_config = ConfigDict(defer_build=True, arbitrary_types_allowed=True)

    def __class_getitem__(cls, reply: Any) -> Any:
        # pydantic would build one more model class for each reply type, at import time.
        if cls is Message:
            return types.GenericAlias(cls, reply)
        return super().__class_getitem__(reply)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        classes[wire_name(cls)] = cls

    if TYPE_CHECKING:

        def _signature(self) -> tuple[Self, Reply]: ...


class TypedMessage(Protocol[Message_co, Reply_co]):
    """A `Message` as a type checker sees it: both its own class and the type of its reply.

    `Message[Reply]` alone cannot express "one of these classes, whatever its reply is".
    """

    def _signature(self) -> tuple[Message_co, Reply_co]: ...


@per_class
def reply_adapter(cls: type[Message[Any]]) -> TypeAdapter[Any]:
    """Return the validator of replies to `cls`. Without a declared type, any reply is valid."""
    declared = (
        get_args(base)[0]
        for ancestor in cls.__mro__
        for base in vars(ancestor).get("__orig_bases__", ())
        if get_origin(base) is Message
    )
    reply = next(declared, Any)
    return adapter(reply)


def adapter(annotation: Any) -> TypeAdapter[Any]:
    """Return a validator for `annotation` that also accepts arbitrary types, such as arrays."""
    try:
        return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
    except PydanticUserError:  # Models and dataclasses do not accept an outside config.
        return TypeAdapter(annotation)
