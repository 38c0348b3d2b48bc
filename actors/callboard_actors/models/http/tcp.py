"""A TCP stream for a client that spends most of its time waiting for small pieces of a response."""

import select
import socket
from contextlib import suppress
from typing import Self

import trio

_RECEIVE_SIZE = 2**16


class TcpStream(trio.abc.Stream):
    """A stream that waits until there is data, and only then reads.

    `trio.SocketStream` first tries to read. Between two tokens that attempt always fails, and it
    costs a system call and an exception.
    """

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        self._socket = connected

    @classmethod
    async def connect(cls, host: str, port: int) -> Self:
        """Connect to any address of `host`, or raise `OSError`."""
        stream = await trio.open_tcp_stream(host, port)
        # trio limits unsent data to 16 KiB, so a long conversation would be sent in many steps.
        with suppress(AttributeError, OSError):
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 0)
        return cls(socket.socket(fileno=stream.socket.detach()))

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await trio.lowlevel.checkpoint()
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except BlockingIOError:
                await self.wait_send_all_might_not_block()
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.wait_writable(self._socket)

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                return self._socket.recv(max_bytes or _RECEIVE_SIZE)
            except BlockingIOError:
                continue
            except OSError as error:
                raise trio.BrokenResourceError from error

    def is_readable(self) -> bool:
        """Return whether the peer has sent data or closed the connection."""
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def close(self) -> None:
        if self._socket.fileno() != -1:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()

    async def aclose(self) -> None:
        self.close()
        await trio.lowlevel.checkpoint()
