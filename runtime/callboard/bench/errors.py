"""The error for whatever its author must put right in a benchmark."""

from callboard_actors.protocol.specs import Problem

from ..client.options import ResolutionError


class BenchError(ResolutionError):
    """The benchmark's options, its files or its server cannot be used as they are."""

    def __init__(self, message: str, code: str = "usage") -> None:
        super().__init__([Problem(code=code, message=message)])
