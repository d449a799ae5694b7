"""Carries TCP connections out of the sandbox and into it, on loopback."""

from __future__ import annotations

import os

from glovebox_channel import Channel
from glovebox_stream import OPEN, Stream, readers, send, writers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# More than the proxy serves at once, so that it can refuse the rest and record that. Further clients wait.
MOST_ACCEPTED = 192

_last_number = 0  # the streams that the init opens have even numbers
_failures: tuple[int, int] | None = None  # set once there is a proxy


def new_failures() -> int:
    """Says whether a client has gone round the proxy since the last call: 1 if it found no route, and 2 if it was refused."""
    global _failures
    if _failures is None:
        return 0
    try:
        with open("/proc/net/snmp", "rb", buffering=0) as file:
            rows = [line.split() for line in file.read(16384).splitlines()]
        counts = {names[0] + name: count for names, values in zip(rows[::2], rows[1::2]) for name, count in zip(names, values)}
        # With no name server, a lookup goes to a closed port of loopback.
        now = int(counts[b"Ip:OutNoRoutes"]) + int(counts[b"Udp:NoPorts"]), int(counts[b"Tcp:AttemptFails"])
    except (OSError, KeyError, ValueError):
        return 0
    before, _failures = _failures, now
    return (now[0] > before[0]) | (now[1] > before[1]) << 1


class Connection(Channel):
    def __init__(self, number: int, fd: int, listener: Listener | None = None) -> None:
        self.listener = listener
        super().__init__(number, fd, reading=True, writing=True)
        self.with_socket(lambda sock, module: sock.setsockopt(module.IPPROTO_TCP, module.TCP_NODELAY, 1))

    def with_socket(self, action: Any) -> None:
        import _socket

        sock = _socket.socket(fileno=self.fd)
        try:
            action(sock, _socket)
        except OSError:
            pass  # the peer has gone, which the next read says
        finally:
            sock.detach()

    def read(self) -> bool:
        """Fills the window in one turn, so that a download takes fewer rounds of the loop and wakes the supervisor less."""
        more = first = super().read()
        while more and self.open and self.window > 0:
            more = super().read()
        return first

    def shut_down(self) -> None:
        self.with_socket(lambda sock, module: sock.shutdown(module.SHUT_WR))

    def on_close(self) -> None:
        # What the supervisor sent before it closed is still delivered. What arrives
        # meanwhile is dropped, or a peer that is stuck in a write would never read it.
        self.window = 1
        self.on_credit()
        self.on_finish()

    def settle(self) -> None:
        self.reading = self.reading and (self.open or self.writing)
        super().settle()

    def release(self) -> None:
        self.close()
        super().release()
        if self.listener:
            self.listener.count(-1)
            self.listener = None


class Listener(Stream):
    """Opens a stream to the supervisor for each client of a port."""

    def __init__(self, number: int, port: bytes) -> None:
        import _socket

        global _failures
        _failures = 0, 0
        self.socket = _socket.socket()
        self.socket.bind(("127.0.0.1", int(port)))
        self.socket.listen(4 * MOST_ACCEPTED)
        self.socket.setblocking(False)
        super().__init__(number)
        self.accepted = 0
        self.count(0)

    def on_fork(self) -> None:
        self.socket.close()

    def count(self, change: int) -> None:
        self.accepted += change
        if self.accepted < MOST_ACCEPTED:
            readers[self.socket.fileno()] = self.accept
        else:
            del readers[self.socket.fileno()]

    def accept(self) -> None:
        global _last_number
        try:
            fd = self.socket._accept()[0]  # type: ignore[attr-defined]
        except OSError:
            return
        _last_number += 2
        send(OPEN, _last_number)
        Connection(_last_number, fd, self)
        self.count(+1)


class Dialer(Stream):
    """Connects to a port, and then gives its stream to a Connection, whose first byte says so."""

    def __init__(self, number: int, port: bytes) -> None:
        super().__init__(number)
        self.port = int(port)
        self.addresses = ["127.0.0.1", "::1"]  # a server that was told "localhost" may be on either
        self.failure: OSError | None = None
        self.attempt()

    def attempt(self) -> None:
        import _socket

        while self.addresses:
            address = self.addresses.pop(0)
            try:
                sock: Any = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
                sock.setblocking(False)
                sock.connect((address, self.port))
            except BlockingIOError:
                pass
            except OSError as error:
                self.failure = self.failure or error
                continue
            self.socket: Any = sock
            writers[sock.fileno()] = self.connected
            return
        self.close(self.failure)

    def connected(self) -> None:
        import _socket

        sock = self.socket
        del writers[sock.fileno()]
        if errno := sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR):
            sock.close()
            self.failure = self.failure or OSError(errno, os.strerror(errno))
            self.attempt()
        else:
            Connection(self.number, sock.detach()).send(b"\0")

    def on_close(self) -> None:
        sock = self.socket
        del writers[sock.fileno()]
        sock.close()

    on_fork = on_close
