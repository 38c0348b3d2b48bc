"""A simulated network under the real bus: seeded delays, stalls and broken connections."""

import heapq
import math
from itertools import count

import trio


class Connection:
    """One dialled connection. Frames keep their order in each direction."""

    def __init__(self, dialler, listener, endpoint, peer, name):
        self.dialler, self.listener, self.endpoint = dialler, listener, endpoint
        self.peers = {dialler: peer, listener: name}
        """What each end calls the other."""
        self.last_arrival = {dialler: 0.0, listener: 0.0}
        self.broken_at = {dialler: math.inf, listener: math.inf}
        """When each end finds out that it is broken. Until then, its frames silently vanish."""
        self.is_cut = False

    def other(self, end):
        return self.listener if end is self.dialler else self.dialler


class Network:
    def __init__(self, random):
        self.random = random
        self.listeners, self.connections = {}, []
        self.serials = count()
        self.latency = random.choice([0.0002, 0.002, 0.02])

    def delay(self):
        return self.latency * self.random.expovariate(1)

    def cut(self, connection, notice):
        """Break a connection. Frames in flight are lost, and each end notices after `notice()`."""
        connection.is_cut = True
        for end in (connection.dialler, connection.listener):
            self.disconnect(connection, end, trio.current_time() + notice())

    def disconnect(self, connection, end, when):
        if when < connection.broken_at[end]:
            connection.broken_at[end] = when
            if end is connection.dialler:
                end.at(when, end.disconnected, connection)


class SimulatedTransport:
    """Stands in for the ZeroMQ socket of one process."""

    def __init__(self, network, owner):
        self.admitted = set()
        self.stalled_until = 0.0
        """Until then, nothing that this end sends or is sent arrives."""
        self._network, self._owner = network, owner
        self._connections, self._dialled, self._due = {}, {}, []
        self._wake, self._closed = trio.Event(), False

    def at(self, when, function, *arguments):
        heapq.heappush(self._due, (when, next(self._network.serials), function, arguments))
        if self._due[0][0] == when:
            self._wake.set()

    def listen(self, url):
        self._network.listeners[url] = self
        return url

    def dial(self, endpoint, key):
        network, serial = self._network, next(self._network.serials)
        peer, listener = b"%d" % serial, network.listeners.get(endpoint)
        if listener is None or listener._closed:
            listener = SimulatedTransport(network, None)
            listener._closed = True
        connection = Connection(self, listener, endpoint, peer, b"in-%d" % serial)
        self._connections[peer] = self._dialled[endpoint] = connection
        if listener._closed or self._closed:
            network.disconnect(connection, self, trio.current_time() + network.delay())
        else:
            listener._connections[connection.peers[listener]] = connection
            network.connections.append(connection)
            self.at(trio.current_time(), self._connected, connection)
        return peer

    def _connected(self, connection):
        if self._dialled.get(connection.endpoint) is connection:
            self._owner.connected(connection.endpoint)

    def disconnected(self, connection):
        if self._dialled.get(connection.endpoint) is connection:
            self._owner.disconnected(connection.endpoint, "the connection closed")

    def hang_up(self, endpoint):
        if connection := self._dialled.pop(endpoint, None):
            self._close(connection)

    def _close(self, connection):
        """The other end gets what was sent, and then finds the connection closed."""
        other, now = connection.other(self), trio.current_time()
        connection.broken_at[self] = now
        when = max(now + self._network.delay(), connection.last_arrival[other]) + 1e-9
        self._network.disconnect(connection, other, when)

    def send(self, peer, frame, attachments=()):
        connection, now = self._connections.get(peer), trio.current_time()
        if self._closed or connection is None or now >= connection.broken_at[self]:
            return False
        other = connection.other(self)
        earliest = max(now, self.stalled_until, other.stalled_until) + self._network.delay()
        when = connection.last_arrival[other] = max(earliest, connection.last_arrival[other])
        other.at(when, other._receive, connection, bytes(frame), list(map(memoryview, attachments)))
        return True

    def _receive(self, connection, frame, attachments):
        if not connection.is_cut and trio.current_time() < connection.broken_at[self]:
            peer = connection.peers[self]
            if peer not in self._owner.peers:
                self._owner.introduce(peer, "")
            self._owner.frame(peer, frame, attachments)

    def wake(self):
        self._wake.set()

    def expect_frame(self):
        pass

    async def run(self):
        due = self._due
        while True:
            while due and due[0][0] <= trio.current_time():
                _, _, function, arguments = heapq.heappop(due)
                function(*arguments)
            self._wake = trio.Event()
            self._owner.flush()
            with trio.move_on_at(due[0][0] if due else math.inf):
                await self._wake.wait()

    def close(self):
        """End every connection. This end is told too, so that a dead process can unwind."""
        if not self._closed:
            self._closed = True
            self._due.clear()
            for connection in self._connections.values():
                self._close(connection)
                if connection.dialler is self:
                    self.at(trio.current_time(), self.disconnected, connection)
