"""The init's end of the stream, and its event loop. frame.go describes the frames."""

from __future__ import annotations

import os
import select

TYPE_CHECKING = False  # importing typing would cost every run milliseconds
if TYPE_CHECKING:
    from collections.abc import Callable

CHUNK = 65536

readers: dict[int, Callable[[], None]] = {}
writers: dict[int, Callable[[], None]] = {}


def send(kind: str, payload: bytes = b"", channel: int = 0) -> None:
    data = kind.encode() + channel.to_bytes(4, "big") + len(payload).to_bytes(4, "big") + payload
    while data:
        data = data[os.write(1, data) :]


def receive() -> tuple[str, int, bytes]:
    head = _exactly(9)
    return chr(head[0]), int.from_bytes(head[1:5], "big"), _exactly(int.from_bytes(head[5:], "big"))


def _exactly(size: int) -> bytes:
    parts = []
    while size:
        part = os.read(0, min(size, CHUNK))
        if not part:
            os._exit(0)  # the supervisor is gone, and the kernel kills the rest with PID 1
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def feed(fd: int, data: bytes, then: Callable[[], None]) -> None:
    """Writes to a non-blocking descriptor as fast as its reader allows."""
    rest = memoryview(data)

    def step() -> None:
        nonlocal rest
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            pass
        except OSError:
            rest = rest[:0]
        if rest:
            writers[fd] = step
        else:
            writers.pop(fd, None)
            then()

    step()


def close(fd: int) -> None:
    readers.pop(fd, None)
    writers.pop(fd, None)
    os.close(fd)


def loop() -> None:
    while True:
        readable, writable, _ = select.select(readers, writers, ())
        # One handler may close another's descriptor and a third reuse its
        # number, so all but the stream are non-blocking.
        for fds, handlers in ((readable, readers), (writable, writers)):
            for fd in fds:
                if fd in handlers:
                    handlers[fd]()
