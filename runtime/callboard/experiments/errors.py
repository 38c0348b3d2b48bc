"""The error for whatever its author must put right in an experiment."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from callboard_actors.protocol.specs import Problem

from ..client.options import ResolutionError


class ExperimentError(ResolutionError):
    """The experiment, its dataset, its scorer or its folder cannot be used as it is."""

    def __init__(self, message: str, code: str = "experiment_invalid") -> None:
        super().__init__([Problem(code=code, message=message)])


@contextmanager
def reading(file: Path, code: str = "experiment_invalid") -> Iterator[None]:
    """Explain a failure to read a text file."""
    try:
        yield
    except OSError as error:
        raise ExperimentError(f"{file} cannot be read: {error.strerror}.", code) from None
    except UnicodeDecodeError:
        cure = 'Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
        raise ExperimentError(f"{file} is not UTF-8 text. {cure}", code) from None
    except RecursionError:
        raise ExperimentError(f"{file} is nested too deeply.", code) from None
