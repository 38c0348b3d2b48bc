"""What an engine is: a way to have bash, on some machine, run a script.

Everything else is the same for all of them. The script is in `script.py`, and `fleet.py` runs it.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from callboard_bus import Data

from ..invites import check_name
from ..messages import ClusterError

SHELL = ["bash", "-c", 'read -r callboard_script; eval "$callboard_script"']
"""Runs a script of one line from its standard input, and leaves that open."""


def _label(text: str) -> str:
    try:
        return check_name(text, "a label")
    except ClusterError as error:
        raise ValueError(str(error)) from None


OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Count = Annotated[int, Field(ge=1, le=256)]


@dataclass(frozen=True)
class Launch:
    """A local command that reads the script from its standard input, and lasts as long as it."""

    command: list[str]
    environment: dict[str, str] | None = None
    """For `release` too."""
    prologue: list[str] = field(default_factory=list)
    """Lines of bash that come first. They may set `callboard_until` to the machine's deadline."""
    release: list[str] = field(default_factory=list)
    """A command that gives the machine back. With none, the end of the standard input does."""


class Launcher(Data, extra="forbid", coerce_numbers_to_str=True):
    """A `[clusters.NAME]` table. A subclass adds its engine's own options."""

    argument: ClassVar[str]
    """The option that the text after the colon in `--on ENGINE:TEXT` sets."""

    python: str = ""
    """Shell words. By default, the path of the supervisor's interpreter."""
    setup: Annotated[list[str], OneOrMore] = []
    ready: str = ""
    ready_timeout: Annotated[int, Field(gt=0)] = 900
    labels: Annotated[list[Annotated[str, AfterValidator(_label)]], OneOrMore] = []
    nodes: Count = 1
    interface: str = ""
    """A shell word for the `--listen` of each machine."""
    wait: Annotated[float, Field(ge=0)] = 120
    replace: bool = True

    @abstractmethod
    def is_installed(self) -> bool:
        """Whether this machine has the engine's client."""

    @abstractmethod
    def names(self, cluster: str) -> list[str]:
        """A name for each machine to start. Raises `ClusterError` if there is none."""

    @abstractmethod
    def launch(self, number: int, tag: str, log: Path) -> Launch:
        """How to start the machine at that index of `names`.

        `tag` is unique to this launch, and `log` receives what the command prints.
        """


class Scheduler(Launcher):
    """An engine that chooses the machines itself."""

    machines: Count = 1

    def names(self, cluster: str) -> list[str]:
        return [f"{cluster}-{number}" for number in range(1, self.machines + 1)]
