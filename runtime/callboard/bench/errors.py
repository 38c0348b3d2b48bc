"""The error for problems in a benchmark that the user must correct."""

from callboard_actors.protocol.specs import Problem

from ..client.options import ResolutionError


class BenchError(ResolutionError):
    """A benchmark's options, its files or its server cannot be used.

    The message names the cause and the fix. `problems[0].code` identifies the kind of error, such
    as `mix_invalid` or `server_failed`.
    """

    def __init__(self, message: str, code: str = "usage") -> None:
        super().__init__([Problem(code=code, message=message)])
