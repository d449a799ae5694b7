"""Streams that carry the bytes of a descriptor, and the pipes that processes are given."""

from __future__ import annotations

import os

from glovebox_stream import CHUNK, FINISH, Stream, readers, send, writers

# How far an output may overdraw its window when its process ends: the most that a pipe
# can hold, on top of the chunk by which any stream may. frame.go has the same.
OVERDRAFT = (1 << 20) + 2 * CHUNK


class Channel(Stream):
    """Copies between a stream and a descriptor. Each direction ends by itself."""

    # The end of a pipe or a terminal that a process gets.
    child_end = -1

    def __init__(self, number: int, fd: int, reading: bool, writing: bool) -> None:
        super().__init__(number)
        os.set_blocking(fd, False)
        self.fd, self.reading, self.writing = fd, reading, writing
        self.pending: list[bytes] = []
        self.written = 0  # of the first pending chunk
        self.finished = False  # the supervisor will send no more
        self.on_credit()

    def on_credit(self) -> None:
        if self.reading and self.window > 0:
            readers[self.fd] = self.read

    def read(self) -> bool:
        """Passes one chunk on, and says whether there was one."""
        try:
            data = os.read(self.fd, CHUNK)
        except BlockingIOError:
            return False
        except OSError as error:
            self.close(error)
            self.release()
            return False
        if not data:
            self.end_reading()
        elif self.open:
            self.send(data)
            if self.window <= 0:
                readers.pop(self.fd, None)
        return bool(data)

    def drain(self) -> None:
        """Passes on what a process has left behind, so that its output comes ahead of its exit."""
        while self.open and self.reading and self.window > -OVERDRAFT and self.read():
            pass

    def end_reading(self) -> None:
        self.reading = False
        readers.pop(self.fd, None)
        if self.open:
            send(FINISH, self.number)
        self.settle()

    def on_data(self, data: bytes) -> None:
        self.pending.append(data)
        self.write()

    def on_finish(self) -> None:
        self.finished = True
        self.write()

    def write(self) -> None:
        try:
            while self.writing and self.pending:
                self.written += os.write(self.fd, memoryview(self.pending[0])[self.written :])
                if self.written == len(self.pending[0]):
                    self.written = 0
                    self.consumed(len(self.pending.pop(0)))
            if self.writing and self.finished:
                self.writing = False
                self.shut_down()
        except BlockingIOError:
            writers[self.fd] = self.write
            return
        except OSError:
            self.writing = False  # nobody reads any more, but what they wrote may still wait for us
        while self.pending:
            self.consumed(len(self.pending.pop()))
        writers.pop(self.fd, None)
        self.settle()

    def shut_down(self) -> None:
        """Tells the descriptor's reader that no more will come, if closing it would end too much."""

    def settle(self) -> None:
        if not self.reading and not self.writing:
            self.release()

    def on_close(self) -> None:
        self.release()

    def release(self) -> None:
        self.reading = self.writing = False
        if self.fd >= 0:
            readers.pop(self.fd, None)
            writers.pop(self.fd, None)
            os.close(self.fd)
            self.fd = -1
        if not self.open:
            self.release_child_end()

    def release_child_end(self) -> None:
        if self.child_end >= 0:
            os.close(self.child_end)
            self.child_end = -1


class Input(Channel):
    """A pipe that processes read."""

    def __init__(self, number: int) -> None:
        self.child_end, ours = os.pipe()
        super().__init__(number, ours, reading=False, writing=True)


class Output(Channel):
    """A pipe that processes write to."""

    def __init__(self, number: int) -> None:
        ours, self.child_end = os.pipe()
        super().__init__(number, ours, reading=True, writing=False)

    def on_close(self) -> None:
        # A daemon may still hold the pipe, and would die of SIGPIPE. What it writes from now on is dropped.
        self.release_child_end()
        self.window = 1
        self.on_credit()
