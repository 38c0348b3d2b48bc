"""The actor system of a runtime's local nodes."""

from ..config import file_store  # noqa: F401  It registers `File` with the codec.
from ..core import System


class NodeSystem(System):
    """A `System` that can decode a `File`, which any node of a runtime may be sent.

    The fork server imports this module once, and every node inherits the registration.
    """
