"""Maps exceptions to the error codes, messages and exit statuses that interfaces report."""

from ..formatting.exit_status import FAILED, USAGE_ERROR


class UsageError(Exception):
    """An error in what the user gave. The message says how to correct it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def describe_error(error: BaseException) -> tuple[int, list[dict[str, str]]]:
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
        return USAGE_ERROR, [problem.model_dump() for problem in error.problems]
    if isinstance(error, UsageError):
        return USAGE_ERROR, [{"code": error.code, "message": str(error)}]
    if not isinstance(error, BrokenPipeError):
        for kind, status, code in (
            (ModelConfigError, USAGE_ERROR, "model_invalid"),
            (UnknownTask, USAGE_ERROR, "task_unknown"),
            (WrongRequest, USAGE_ERROR, "request_invalid"),
            (ClusterError, USAGE_ERROR, "cluster_invalid"),
            (CodecError, USAGE_ERROR, "input_invalid"),
            (JournalError, FAILED, "journal_failed"),
            (CallboardError, FAILED, "failed"),
            (OSError, FAILED, "file_error"),
        ):
            if isinstance(error, kind):
                return status, [{"code": code, "message": str(error)}]
    raise error
