"""The interface of a launcher, which makes bash run a script on some machine.

Everything else is shared by all launchers: `script.py` builds the script, and `provisioner.py` runs
the launch.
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
"""A command that runs a one-line script from standard input, and leaves the input open."""


def _label(text: str) -> str:
    try:
        return check_name(text, "a label")
    except ClusterError as error:
        raise ValueError(str(error)) from None


OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Count = Annotated[int, Field(ge=1, le=256)]


@dataclass(frozen=True)
class Launch:
    """A local command that reads the script from standard input and runs until the script ends."""

    command: list[str]
    environment: dict[str, str] | None = None
    """The environment of both `command` and `release`."""
    prologue: list[str] = field(default_factory=list)
    """Lines of bash that run first. They may set `callboard_until` to the machine's deadline."""
    release: list[str] = field(default_factory=list)
    """A command that releases the machine. Without one, closing standard input releases it."""


class Launcher(Data, extra="forbid", coerce_numbers_to_str=True):
    """The options of a `[clusters.NAME]` table. Each subclass adds the options of its engine."""

    argument: ClassVar[str]
    """The option that the text after the colon in `--on ENGINE:TEXT` sets."""

    python: str = ""
    """The command that runs Python, as shell words. The default is the supervisor's path."""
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
        """Return whether the engine's client program is installed on this machine."""

    @abstractmethod
    def names(self, cluster: str) -> list[str]:
        """Return a name for each machine to start. Raises `ClusterError` if there are none."""

    @abstractmethod
    def launch(self, number: int, tag: str, log: Path) -> Launch:
        """Return the command that starts the machine at index `number` of `names`.

        `tag` is unique to this launch, and the file `log` receives the command's output.
        """


class Scheduler(Launcher):
    """A launcher whose engine chooses the machines."""

    machines: Count = 1

    def names(self, cluster: str) -> list[str]:
        return [f"{cluster}-{number}" for number in range(1, self.machines + 1)]
