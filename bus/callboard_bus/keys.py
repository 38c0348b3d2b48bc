"""Authentication over tcp: CURVE key pairs, and the check that admits only listed keys."""

from dataclasses import dataclass, field
from typing import Self

import zmq
from zmq.utils import z85


@dataclass(frozen=True)
class KeyPair:
    """A CURVE key pair, in Z85 text."""

    public: str
    secret: str = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        public, secret = zmq.curve_keypair()
        return cls(public.decode(), secret.decode())


def public_half(secret: str) -> str:
    """Return the public key for a secret key, or "" if its 40 characters are not a valid key."""
    try:
        return zmq.curve_public(secret.encode()).decode()
    except zmq.ZMQError:
        return ""


def authenticate(request: list[bytes], admitted: set[str]) -> tuple[list[bytes], str]:
    """Answer one ZAP request (ZeroMQ RFC 27). Return the reply, and a log message if it refuses.

    An admitted key becomes the connection's user id, so that the key can be revoked later.
    """
    version, request_id, _domain, host, _identity, mechanism, *credentials = request
    key = z85.encode(credentials[0]).decode() if mechanism == b"CURVE" else ""
    # Only ipc speaks NULL, and its folder is private: a tcp listener accepts nothing but CURVE.
    if key in admitted or mechanism == b"NULL":
        return [version, request_id, b"200", b"OK", key.encode(), b""], ""
    refusal = f"refused a connection from {host.decode()}: its public key {key} is not listed"
    return [version, request_id, b"400", b"key not listed", b"", b""], refusal
