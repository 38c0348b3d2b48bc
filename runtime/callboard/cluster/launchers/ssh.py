"""The ssh launcher."""

import re
import shlex
import shutil
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from ..messages import ClusterError
from .base import SHELL, Launch, Launcher

_HOST = re.compile(r"(?:\w[\w.-]*@)?\w[\w.-]*(?::\d{1,5})?")
_UNATTENDED = ("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=15")


class Ssh(Launcher):
    """Runs a machine on each of a list of hosts, through OpenSSH."""

    argument = "hosts"

    hosts: Annotated[list[str], Field(max_length=256)] = []
    options: list[str] = []

    @field_validator("hosts", mode="before")
    @classmethod
    def _split(cls, hosts: Any) -> Any:
        return hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts

    @field_validator("hosts")
    @classmethod
    def _check_hosts(cls, hosts: list[str]) -> list[str]:
        for host in hosts:
            if not _HOST.fullmatch(host):
                raise ValueError(f"{host!r} is not of the form HOST, USER@HOST or HOST:PORT")
        return hosts

    def is_installed(self) -> bool:
        return bool(shutil.which("ssh"))

    def names(self, cluster: str) -> list[str]:
        if not self.hosts:
            raise ClusterError(f"The cluster {cluster} has no hosts. Write {cluster}:HOST,HOST.")
        return [host.rpartition("@")[2].partition(":")[0] for host in self.hosts]

    def launch(self, number: int, tag: str, log: Path) -> Launch:
        host, _, port = self.hosts[number].partition(":")
        # ssh keeps the first value that it is given for an option, so the user's come first.
        options = [*self.options, *(f"-o{option}" for option in _UNATTENDED)]
        return Launch(
            ["ssh", *(["-p", port] if port else []), *options, "-T", host, shlex.join(SHELL)]
        )
