"""Pseudo-terminals."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os

from glovebox_channel import Channel
from glovebox_stream import OVERHEAD

# Places in what tcgetattr returns.
LOCAL_FLAGS, CONTROL_CHARACTERS = 3, 6


class Terminal(Channel):
    """The stream is the screen and the keyboard. A message is a new size.

    Linux turns Ctrl-C and a new size into signals for the foreground job. gVisor
    does so only in some releases, and never tells us which job that is. There a
    relay, a process in the terminal's session, asks and sends them for us.
    """

    def __init__(self, number: int, size: bytes) -> None:
        ours, self.child_end = os.openpty()
        super().__init__(number, ours, reading=True, writing=True)
        self.to_relay = self.relay_end = -1
        self.on_message(size)
        try:
            os.tcgetpgrp(ours)
        except OSError:
            self.relay_end, self.to_relay = os.pipe()
            os.set_blocking(self.to_relay, False)

    def take_control(self) -> None:
        """Runs in a child that leads a new session, and has the terminal as its standard input."""
        import fcntl
        import termios

        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if self.relay_end < 0:
            return
        # By way of a child that exits at once, so that the command has no child that it did not start.
        if between := os.fork():
            os.waitpid(between, 0)
            return
        try:
            os.setpgid(0, 0)  # out of the job that it signals
            if not os.fork():
                _relay(self.relay_end)
        finally:
            os._exit(0)

    def on_message(self, size: bytes) -> None:
        import fcntl
        import termios

        if self.fd >= 0:
            fcntl.ioctl(self.fd, termios.TIOCSWINSZ, size + bytes(4))
            self.signal(_signal.SIGWINCH)

    def on_data(self, data: bytes) -> None:
        if self.to_relay < 0 or self.fd < 0:
            super().on_data(data)
            return
        import termios

        settings = termios.tcgetattr(self.fd)
        flags, keys, size = settings[LOCAL_FLAGS], settings[CONTROL_CHARACTERS], len(data)
        for place, number in (
            (termios.VINTR, _signal.SIGINT),
            (termios.VQUIT, _signal.SIGQUIT),
            (termios.VSUSP, _signal.SIGTSTP),
        ):
            key = keys[place]
            if flags & termios.ISIG and key != b"\0" and key in data:
                data = data.rpartition(key)[2]  # as on Linux, the key discards what was typed ahead of it
                if flags & termios.ECHO and self.window > 0:
                    self.send(b"^" + bytes([key[0] ^ 0x40]))
                self.signal(number)
        if data:
            self.used += size - len(data)
            super().on_data(data)
        else:
            self.consumed(size)

    def signal(self, number: int) -> None:
        if self.to_relay >= 0:
            try:
                os.write(self.to_relay, bytes([number]))
            except OSError:
                pass  # the code has stopped the relay

    def on_finish(self) -> None:
        """A terminal's input has no end, but a program that reads lines takes Ctrl-D for one."""
        self.used -= 1 + OVERHEAD  # the supervisor did not send this byte
        super().on_data(b"\x04")

    def release(self) -> None:
        super().release()
        if self.to_relay >= 0:
            os.close(self.to_relay)
            os.close(self.relay_end)
            self.to_relay = self.relay_end = -1


def _relay(signals: int) -> None:
    os.dup2(signals, 1)
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 1:
            os.closerange(int(name), int(name) + 1)
    while number := os.read(1, 1):
        try:
            os.killpg(os.tcgetpgrp(0), number[0])
        except OSError:
            pass  # no job is in the foreground
