"""Carries connections from a loopback port to the supervisor's proxy.

Each side sends one chunk and waits for its acknowledgement, so a slow
connection holds up neither the stream nor memory.
"""

from __future__ import annotations

import os

import glovebox_stream as stream

MOST_OPEN = 128

_open: dict[int, int] = {}  # channel → descriptor
_last = 0


def listen(port: int) -> None:
    import _socket

    listener = _socket.socket()
    listener.bind(("127.0.0.1", port))
    listener.listen(MOST_OPEN)
    listener.setblocking(False)

    def accept() -> None:
        global _last
        try:
            fd = listener._accept()[0]  # type: ignore[attr-defined]
        except OSError:
            return
        if len(_open) >= MOST_OPEN:
            os.close(fd)
            return
        os.set_blocking(fd, False)
        _last += 1
        _open[_last] = fd
        stream.send("N", channel=_last)
        resume(_last)

    stream.readers[listener.fileno()] = accept


def resume(channel: int) -> None:
    def forward() -> None:
        try:
            data = os.read(fd, stream.CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            del stream.readers[fd]
            stream.send("D", data, channel)
        else:
            close(channel)

    if channel in _open:
        fd = _open[channel]
        stream.readers[fd] = forward


def deliver(channel: int, data: bytes) -> None:
    if channel in _open:
        stream.feed(_open[channel], data, lambda: stream.send("A", channel=channel))


def close(channel: int) -> None:
    if channel in _open:
        stream.close(_open.pop(channel))
        stream.send("Z", channel=channel)
