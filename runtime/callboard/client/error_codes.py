"""Maps exceptions to the error codes, messages and exit statuses that interfaces report."""

from ..formatting.exit_status import FAILED, WRONG


class UsageError(Exception):
    """An error in what the user gave. The message says how to correct it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def explained(error: BaseException) -> tuple[int, list[dict[str, str]]]:
    """Return the exit status for `error`, and its problems, each with a `code` and a `message`.

    An unexpected error is a bug, so it is raised again. So is a `BrokenPipeError`.
    """
    from callboard_actors.models.config import ModelConfigError
    from callboard_bus import CallboardError, CodecError

    from ..cluster.messages import ClusterError
    from ..journal.records import JournalError, UnknownTask
    from ..supervisor.messages import WrongRequest
    from .options import ResolutionError

    if isinstance(error, ResolutionError):
        return WRONG, [problem.model_dump() for problem in error.problems]
    if isinstance(error, UsageError):
        return WRONG, [{"code": error.code, "message": str(error)}]
    if not isinstance(error, BrokenPipeError):
        for kind, status, code in (
            (ModelConfigError, WRONG, "model_invalid"),
            (UnknownTask, WRONG, "task_unknown"),
            (WrongRequest, WRONG, "request_invalid"),
            (ClusterError, WRONG, "cluster_invalid"),
            (CodecError, WRONG, "input_invalid"),
            (JournalError, FAILED, "journal_failed"),
            (CallboardError, FAILED, "failed"),
            (OSError, FAILED, "file_error"),
        ):
            if isinstance(error, kind):
                return status, [{"code": code, "message": str(error)}]
    raise error
