"""The error for problems in an experiment that the user must correct."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from callboard_actors.protocol.specs import Problem

from ..client.options import ResolutionError


class ExperimentError(ResolutionError):
    """An experiment, its dataset, its scorer or its results folder cannot be used.

    The message names the cause and the fix. `problems[0].code` identifies the kind of error, such
    as `dataset_invalid` or `experiment_busy`.
    """

    def __init__(self, message: str, code: str = "experiment_invalid") -> None:
        super().__init__([Problem(code=code, message=message)])


@contextmanager
def reading(file: Path, code: str = "experiment_invalid") -> Iterator[None]:
    """Turn a failure to read a text file into an `ExperimentError`."""
    try:
        yield
    except OSError as error:
        raise ExperimentError(
            f"{file} cannot be read: {error.strerror}. Check the path and its permissions.", code
        ) from None
    except UnicodeDecodeError:
        hint = 'Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
        raise ExperimentError(f"{file} is not UTF-8 text. {hint}", code) from None
    except RecursionError:
        raise ExperimentError(
            f"{file} is nested too deeply to be read. Flatten its values.", code
        ) from None
