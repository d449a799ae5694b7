"""The init's end of the connection to the supervisor, and its event loop.

frame.go describes the frames. Many streams share the connection. Each may send
only while its window is open, so one whose reader stalls holds up no other.
"""

from __future__ import annotations

import os
import select
import time

TYPE_CHECKING = False  # importing typing would cost every run milliseconds
if TYPE_CHECKING:
    from collections.abc import Callable

HELLO, OPEN, DATA, CREDIT, FINISH, MESSAGE, CLOSE = b"HODCFMX"
HEADER = 9
CHUNK = 65536
WINDOW = 4 * CHUNK
OVERHEAD = 64
MOST_BUFFERS = 1024  # what one writev takes

streams: dict[int, Stream] = {}
# What to call when a descriptor is ready. All of them are non-blocking, because
# one handler may close another's descriptor and a third reuse its number.
readers: dict[int, Callable[[], object]] = {}
writers: dict[int, Callable[[], object]] = {}
# Work that waits for nothing. Each gets one short turn in every round of the loop.
runnable: set[Callable[[], None]] = set()
# Checks for what the kernel gives no notice of. Each is made once in every tick.
ticking: set[Callable[[], None]] = set()
TICK_MS = 50

_outgoing: list[bytes] = []


def send(kind: int, number: int, payload: bytes = b"") -> None:
    _outgoing.extend((bytes([kind]) + number.to_bytes(4, "big") + len(payload).to_bytes(4, "big"), payload))


def flush() -> None:
    """Blocks only briefly: the supervisor always reads."""
    while _outgoing:
        batch = _outgoing[:MOST_BUFFERS]
        del _outgoing[:MOST_BUFFERS]
        written = os.writev(1, batch)
        if written < sum(map(len, batch)):  # a signal came
            _outgoing.insert(0, b"".join(batch)[written:])


def refuse(number: int, error: OSError) -> None:
    send(CLOSE, number, bytes([error.errno or 5]) + os.fsencode(error.filename or ""))


class Stream:
    """One conversation. The methods that start with on_ are called for the supervisor's frames."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.window = WINDOW
        self.used = 0  # what has been consumed, and not yet credited to the supervisor
        self.open = True
        streams[number] = self

    def send(self, data: bytes) -> None:
        self.window -= len(data) + OVERHEAD
        send(DATA, self.number, data)

    def consumed(self, size: int) -> None:
        self.used += size + OVERHEAD
        if self.used >= CHUNK and self.open:
            send(CREDIT, self.number, self.used.to_bytes(4, "big"))
            self.used = 0

    def close(self, error: OSError | None = None) -> None:
        if self.open and error:
            refuse(self.number, error)
        elif self.open:
            send(CLOSE, self.number)
        self.forget()

    def forget(self) -> None:
        self.open = False
        streams.pop(self.number, None)

    def on_data(self, data: bytes) -> None:
        pass

    def on_credit(self) -> None:
        pass

    def on_finish(self) -> None:
        pass

    def on_message(self, message: bytes) -> None:
        pass

    def on_close(self) -> None:
        pass

    def on_fork(self) -> None:
        """Runs in a copy of the init, which must drop each object that owns a descriptor.

        At Python's exit it would close that number, which by then may be a file of the code's.
        """


def _dispatch(kind: int, stream: Stream, payload: bytes) -> None:
    if kind == DATA:
        stream.on_data(payload)
    elif kind == CREDIT:
        stream.window += int.from_bytes(payload, "big")
        stream.on_credit()
    elif kind == FINISH:
        stream.on_finish()
    elif kind == MESSAGE:
        stream.on_message(payload)
    elif kind == CLOSE:
        stream.forget()
        stream.on_close()


def loop(on_open: Callable[[int, bytes], None]) -> None:
    incoming = bytearray()

    def receive() -> None:
        try:
            data = os.read(0, CHUNK + HEADER)
        except ConnectionError:
            data = b""
        if not data:
            os._exit(0)  # the supervisor is gone, and the kernel kills the rest with PID 1
        incoming.extend(data)
        while len(incoming) >= HEADER and len(incoming) >= (end := HEADER + int.from_bytes(incoming[5:HEADER], "big")):
            kind, number, payload = incoming[0], int.from_bytes(incoming[1:5], "big"), bytes(incoming[HEADER:end])
            del incoming[:end]
            if kind == OPEN:
                on_open(number, payload)
            elif number in streams:  # or else it was closed while this frame was on its way
                _dispatch(kind, streams[number], payload)

    readers[0] = receive
    next_tick = 0.0
    while True:
        flush()
        poller = select.poll()
        for fd in readers:
            poller.register(fd, select.POLLIN)
        for fd in writers:
            poller.register(fd, select.POLLOUT | (select.POLLIN if fd in readers else 0))
        for fd, events in poller.poll(0 if runnable else TICK_MS if ticking else None):
            if events & ~select.POLLOUT and fd in readers:
                readers[fd]()
            if events & ~select.POLLIN and fd in writers:
                writers[fd]()
        for step in tuple(runnable):
            step()
        if ticking and time.monotonic() >= next_tick:
            next_tick = time.monotonic() + TICK_MS / 1000
            for check in tuple(ticking):
                check()
