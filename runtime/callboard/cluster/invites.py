"""The cluster state that a home stores: its key pair, its invites and the ports that it has used.

The home stores only the public key of an invite. The secret key is only in the join file.
"""

import json
import os
import re
import secrets
import socket
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, model_validator

from callboard_actors.config.atomic_write import write_atomically
from callboard_actors.config.home import state_dir
from callboard_actors.core.nodes.forkserver_client import Network
from callboard_bus import Data
from callboard_bus.addresses import EVERY_INTERFACE, advertise
from callboard_bus.codec import explain
from callboard_bus.keys import KeyPair, public_half

from .messages import ClusterError

_KEY = r"[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}"
_MAX_FILE_BYTES = 2**16
_PORTS_KEPT = 16


class Invite(Data):
    """The contents of a join file, with which a machine joins a supervisor.

    Keep it secret: anyone who has it can run code on every machine of the cluster.
    """

    format: Literal[1] = 1
    name: str
    address: Annotated[str, Field(pattern=rf"^tcp://[A-Za-z0-9.,-]+:[0-9]{{1,5}}#{_KEY}$")]
    public_key: Annotated[str, Field(pattern=f"^{_KEY}$")]
    secret_key: Annotated[str, Field(pattern=f"^{_KEY}$", repr=False)]

    @model_validator(mode="after")
    def _validate(self) -> Self:
        endpoint, _, key = self.address.partition("#")
        if not 0 < int(endpoint.rpartition(":")[2]) < 2**16:
            raise ValueError("its address has no valid port")
        if not (public_half(key) and public_half(self.secret_key) == self.public_key):
            raise ValueError("a key in it has been changed")
        return self

    @property
    def credential(self) -> KeyPair:
        """The key pair with which a machine authenticates."""
        return KeyPair(self.public_key, self.secret_key)

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Save the invite as a file that only its owner can read, and return the path.

        Raises `ClusterError` if the file cannot be written.
        """
        _write(Path(path), self.model_dump_json(indent=2))
        return Path(path)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a join file. Raises `ClusterError` if it is missing or invalid."""
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return cls.model_validate_json(file.read(_MAX_FILE_BYTES))
        except OSError as error:
            cause = f"cannot be read: {error.strerror}"
        except ValidationError as error:
            cause = f"is not a join file ({explain(error)})"
        raise ClusterError(f"{path} {cause}. Make one with `callboard node invite`.")


def check_name(name: str, what: str) -> str:
    """Return `name` if it is valid, or raise `ClusterError`. `what` says what it names."""
    if not re.fullmatch(r"\w[\w.=-]{0,63}", name):
        raise ClusterError(f"{name!r} cannot be {what}. Use up to 64 letters, digits and . _ = -")
    return name


def issue(address: str, name: str = "") -> Invite:
    """Create and store an invite to `address`. Raises `ClusterError` if the name is taken."""
    name = check_name(name or f"invite-{secrets.token_hex(3)}", "the name of an invite")
    invite = generate(address, name)
    if not _write(state_dir("invites") / name, invite.public_key, replace=False):
        raise ClusterError(f"There is an invite called {name}. Revoke it, or choose another name.")
    return invite


def generate(address: str, name: str) -> Invite:
    """Return an invite with a new key. It is not stored, so no supervisor accepts it yet."""
    key = KeyPair.generate()
    return Invite(name=name, address=address, public_key=key.public, secret_key=key.secret)


def issued() -> dict[str, str]:
    """Return the public key of each invite that has not been revoked, by name."""
    keys = {}
    for path in sorted(state_dir("invites").glob("[!.]*")):
        with suppress(FileNotFoundError):
            keys[path.name] = path.read_text(encoding="utf-8-sig").strip()
    return keys


def delete(name: str) -> None:
    (state_dir("invites") / name).unlink(missing_ok=True)


def home_key() -> KeyPair:
    """Return the key pair that all supervisors of this home use. It is created on first use."""
    path = state_dir("cluster") / "key.json"
    if not path.exists():
        _write(path, json.dumps(asdict(KeyPair.generate())), replace=False)
    try:
        return KeyPair(**json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise ClusterError(f"{path} is damaged. Delete it, and invite every node again.") from None


def parse_url(url: str) -> tuple[str, int]:
    """Return the IPv4 address and the port of `tcp://HOST:PORT` or `HOST`. No port is 0."""
    try:
        parts = urlsplit(url if "://" in url else f"tcp://{url}")
        if parts.scheme != "tcp" or not parts.hostname or parts.path.strip("/"):
            raise ValueError("it is not of that form")
        port = 0 if parts.netloc.endswith(":*") else parts.port or 0
        host = EVERY_INTERFACE if parts.hostname == "*" else socket.gethostbyname(parts.hostname)
    except (ValueError, OSError) as error:
        raise ClusterError(
            f"Cannot listen on {url!r}: {error}. Write tcp://HOST or tcp://HOST:PORT, where HOST "
            f"is a name or an IPv4 address of this machine, or {EVERY_INTERFACE} for all of them."
        ) from None
    return host, port


def network_at(url: str) -> Network:
    """Return where a supervisor listens when it is given `url`.

    If `url` has no port, a port that the home has used before is preferred, so that join files stay
    valid from one supervisor to the next.
    """
    host, named = parse_url(url)
    path = state_dir("cluster") / "ports"
    used = [int(port) for port in re.findall(r"\d+", path.read_text())] if path.exists() else []
    for wanted in [named] if named else [*used, 0]:
        try:
            with socket.create_server((host, wanted)) as probe:
                port = probe.getsockname()[1]
        except OSError as error:
            cause = os.strerror(error.errno or 0)
        else:
            if port not in used:
                ports = [port, *used] if named else [*used[: _PORTS_KEPT - 1], port]
                _write(path, " ".join(map(str, ports[:_PORTS_KEPT])))
            return Network(host, home_key(), port)
    hint = "Name an address of this machine, and leave out the port to have a free one chosen."
    raise ClusterError(f"Cannot listen on {url}: {cause}. {hint}")


def address_at(url: str) -> str:
    """Return the address that a supervisor of this home will have if it listens at `url`."""
    host, port = parse_url(url)
    return advertise(f"tcp://{host}:{port or network_at(url).port}", home_key().public)


def _write(path: Path, text: str, *, replace: bool = True) -> bool:
    """Write a file durably. Return False if it exists and `replace` is false."""
    try:
        write_atomically(path, f"{text}\n", durable=True, replace=replace)
    except FileExistsError:
        return False
    except OSError as error:
        raise ClusterError(
            f"{path} cannot be written: {error.strerror}. Check that its folder exists, and that "
            "you may write to it."
        ) from None
    return True
