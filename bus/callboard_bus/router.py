"""One ZeroMQ ROUTER socket, driven by trio, that both listens and dials.

ZeroMQ's file descriptor is edge-triggered, and any call on the socket may consume the edge. Every
call in this module is therefore followed by a check of EVENTS, either directly or by waking the
writer task, and the reader sleeps only after it has found nothing left to read. There is no polling
timer as a fallback.

Nothing here blocks or drops frames. The queues are unbounded because links limit them with credit,
and a send to a disconnected peer returns False. Automatic reconnection is off, because ZeroMQ would
silently lose queued frames.
"""

import errno
import logging
from collections.abc import Callable, Container, Sequence
from itertools import count
from typing import Protocol

import trio
import zmq
from trio.lowlevel import (
    Abort,
    Task,
    current_task,
    enable_ki_protection,
    reschedule,
    wait_task_rescheduled,
)
from zmq.backend import Socket as RawSocket

from .addresses import advertise
from .codec import MAX_BYTES, Buffer
from .errors import CallboardError
from .keys import KeyPair, authenticate
from .spin import Spinner

log = logging.getLogger("callboard")

# Plain ints: arithmetic on pyzmq's flag enums costs more than the calls that use them.
_EVENTS, _POLLIN, _RCVMORE = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.RCVMORE)
_LAST, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)

_OPTIONS = {
    zmq.ROUTER_MANDATORY: 1,
    zmq.SNDHWM: 0,
    zmq.RCVHWM: 0,
    zmq.MAXMSGSIZE: MAX_BYTES + 2**16,
    zmq.RECONNECT_IVL: -1,
    zmq.CONNECT_TIMEOUT: 5_000,
    zmq.BACKLOG: 1024,
    zmq.LINGER: 0,
}
_IPC_BUFFER = 4 * 2**20
"""The send buffer for ipc. Setting one for tcp would turn off the kernel's automatic tuning."""
_LINGER_MS = 250
"""How long closing waits for the last frames to be sent."""
_PING_MS, _PING_TIMEOUT_MS = 1_000, 8_000
"""The interval of tcp pings, and how long one may go unanswered before the connection ends."""
_HANDSHAKE_MS = 30_000
"""This is longer than the ping timeout, because it needs the listener's loop, which may be busy."""

WRONG_KEY = "the handshake failed: is the key in the address the listener's?"
NOT_ADMITTED = "the listener does not admit this key"
_FAILURES: dict[int, str] = {
    zmq.EVENT_CLOSED: "nothing listens there, or it cannot be reached",
    zmq.EVENT_DISCONNECTED: "the connection closed",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: NOT_ADMITTED,
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: WRONG_KEY,
}


class RouterOwner(Protocol):
    """The callbacks of a router. They must not raise."""

    @property
    def peers(self) -> Container[bytes]:
        """The known peers. `introduce` is called before the first frame of any other peer."""

    def introduce(self, peer: bytes, credential: str) -> None: ...
    def frame(self, peer: bytes, frame: bytes, attachments: list[memoryview]) -> None: ...
    def connected(self, endpoint: str) -> None: ...
    def disconnected(self, endpoint: str, reason: str) -> None: ...
    def flush(self) -> None: ...


class Transport(Protocol):
    """What a bus needs of its socket. `Router` documents each member. Tests simulate a network."""

    admitted: set[str]

    def listen(self, url: str) -> str: ...
    def dial(self, endpoint: str, key: str) -> bytes: ...
    def hang_up(self, endpoint: str) -> None: ...
    def send(self, peer: bytes, frame: Buffer, attachments: Sequence[Buffer] = ()) -> bool: ...
    def wake(self) -> None: ...
    def expect_frame(self) -> None: ...
    async def run(self) -> None: ...
    def close(self) -> None: ...


OpenTransport = Callable[[RouterOwner, KeyPair | None, KeyPair | None], Transport]


class Router:
    """The socket of a bus, with the monitor and the authenticator that belong to it."""

    def __init__(
        self, peers: RouterOwner, keys: KeyPair | None, credential: KeyPair | None
    ) -> None:
        # Once glibc has freed a block this large it keeps smaller ones for reuse. Otherwise every
        # large message is given fresh pages by the kernel, which costs more than sending it.
        bytes(2**24)
        self.admitted: set[str] = {credential.public} if credential else set()
        self._peers, self._keys, self._credential = peers, keys, credential
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        for option, value in _OPTIONS.items():
            self._socket.set(option, value)
        self._get = self._socket.get
        self._monitor = self._socket.get_monitor_socket(
            sum(_FAILURES) | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
        )
        self._monitor.rcvhwm = 0  # A full queue would block the thread that answers pings.
        # This is bound before anything listens. If it closes, ZAP_ENFORCE_DOMAIN admits nobody.
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.linger = 0
        self._authenticator.bind("inproc://zeromq.zap.01")
        self._dialled = count()
        self._listening: set[str] = set()
        self._writer: Task | None = None
        self._awake = False
        self._spinner = Spinner(self._socket.fileno())

    def listen(self, url: str) -> str:
        """Bind, and return the address to give others. A tcp port of 0 lets the system choose."""
        secure = self._secure(url, self._keys)
        if secure:
            self._socket.curve_server = True
            self._socket.zap_domain = b"callboard"
            self._socket.zap_enforce_domain = 1
        try:
            self._socket.bind(url)
        except zmq.ZMQError as error:
            raise CallboardError(f"Cannot listen on {url}: {error.strerror}") from error
        self.wake()
        endpoint = self._socket.get_string(zmq.LAST_ENDPOINT)
        self._listening.add(endpoint)
        return advertise(endpoint, secure.public) if secure else endpoint

    def dial(self, endpoint: str, key: str) -> bytes:
        """Start connecting, and return the peer's id. Frames can be sent to it at once."""
        peer = b"%d" % next(self._dialled)
        try:
            if self._secure(endpoint, self._credential):
                self._socket.curve_serverkey = key.encode()
            self._socket.connect_routing_id = peer
            self._socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise CallboardError(
                f"Cannot connect to {endpoint}, because it is not an address: {error.strerror}"
            ) from error
        self.wake()
        return peer

    def hang_up(self, endpoint: str) -> None:
        try:
            self._socket.disconnect(endpoint)
        except zmq.ZMQError as error:
            if error.errno != errno.ENOENT:
                raise
        self.wake()

    def _secure(self, url: str, keys: KeyPair | None) -> KeyPair | None:
        """Set the options that the next bind or connect will copy. tcp has no plaintext mode."""
        socket, keys = self._socket, None if url.startswith("ipc://") else keys
        if keys is None and not url.startswith("ipc://"):
            raise CallboardError(
                f"{url} needs a key pair, because links over tcp are always encrypted."
            )
        # The kernel reports a dead ipc peer. A network failure is found only by ZeroMQ's own pings,
        # which its I/O thread answers even while Python is busy.
        socket.heartbeat_ivl = _PING_MS if keys else 0
        socket.heartbeat_timeout = _PING_TIMEOUT_MS if keys else 0
        # A ping that is stuck behind unsent data starts no timer, so the kernel watches that data.
        socket.tcp_maxrt = _PING_TIMEOUT_MS
        socket.sndbuf = -1 if keys else _IPC_BUFFER
        socket.handshake_ivl = _HANDSHAKE_MS if keys else 0
        socket.curve_server = False
        if keys:
            socket.curve_publickey = keys.public.encode()
            socket.curve_secretkey = keys.secret.encode()
        return keys

    def send(self, peer: bytes, frame: Buffer, attachments: Sequence[Buffer] = ()) -> bool:
        socket = self._socket
        try:
            RawSocket.send(socket, peer, _MORE)
            for part in attachments:
                RawSocket.send(socket, frame, _MORE, False)
                frame = part
            RawSocket.send(socket, frame, _LAST, not attachments)  # type: ignore[call-overload]
        except zmq.ZMQError:
            self.wake()
            return False
        if not self._awake and self._get(_EVENTS) & _POLLIN:  # type: ignore[operator]
            self.wake()
        return True

    def wake(self) -> None:
        """Schedule `RouterOwner.flush` and a read of the socket for the next turn of the loop."""
        self._awake = True
        if self._writer is not None:
            task, self._writer = self._writer, None
            reschedule(task)

    def expect_frame(self) -> None:
        """Note that a peer is likely to send a frame within microseconds."""
        self._spinner.expect_frame()

    async def run(self) -> None:
        trio.lowlevel.add_instrument(self._spinner)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._watch, self._socket, self._read)
                nursery.start_soon(self._watch, self._monitor, self._read_events)
                nursery.start_soon(self._watch, self._authenticator, self._authenticate)
                await self._write()
        finally:
            trio.lowlevel.remove_instrument(self._spinner)

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.linger, self._socket.linger = 0, _LINGER_MS
        self._context.destroy()

    @enable_ki_protection
    async def _watch(self, socket: zmq.Socket[bytes], read: Callable[[], None]) -> None:
        descriptor = socket.fileno()
        while True:
            read()
            await trio.lowlevel.wait_readable(descriptor)

    @enable_ki_protection
    async def _write(self) -> None:
        def abort(_: object) -> Abort:
            self._writer = None
            return Abort.SUCCEEDED

        while True:
            self._peers.flush()
            self._awake = False
            self._read()
            if self._awake:
                await trio.lowlevel.checkpoint()
            else:
                self._writer = current_task()
                await wait_task_rescheduled(abort)

    def _read(self) -> None:
        get, receive, known = self._get, self._socket.recv, self._peers.peers
        while get(_EVENTS) & _POLLIN:  # type: ignore[operator]
            peer = receive()
            frame = receive() if peer in known else self._read_from_new_peer(peer)
            attachments = []
            while get(_RCVMORE):
                attachments.append(receive(copy=False).buffer)
            self._peers.frame(peer, frame, attachments)

    def _read_from_new_peer(self, peer: bytes) -> bytes:
        frame = self._socket.recv(copy=False)
        try:
            credential = str(frame.get("User-Id"))
        except zmq.ZMQError:  # Over ipc there is none.
            credential = ""
        self._peers.introduce(peer, credential)
        return frame.bytes

    def _read_events(self) -> None:
        while self._monitor.poll(0):
            head, name = self._monitor.recv_multipart()
            event, endpoint = memoryview(head)[:2].cast("H")[0], name.decode()
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._peers.connected(endpoint)
                continue
            if event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL and endpoint in self._listening:
                log.warning("refused a connection at %s: %s", endpoint, WRONG_KEY)
            self._read()  # Deliver what the peer sent before it disconnected.
            secure = endpoint.startswith("tcp://")
            unexplained = WRONG_KEY if secure else _FAILURES[zmq.EVENT_DISCONNECTED]
            self._peers.disconnected(endpoint, _FAILURES.get(event, unexplained))

    def _authenticate(self) -> None:
        while self._authenticator.poll(0):
            reply, refusal = authenticate(self._authenticator.recv_multipart(), self.admitted)
            self._authenticator.send_multipart(reply)
            if refusal:
                log.warning(refusal)
