"""Pseudo-terminals."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import select

from glovebox_channel import Channel
from glovebox_stream import OVERHEAD, ticking

# Places in what tcgetattr returns.
INPUT_FLAGS, LOCAL_FLAGS, CONTROL_CHARACTERS = 0, 3, 6
IUTF8 = 0x4000  # older Pythons have no name for it
LONGEST_LINE = 4095


class Terminal(Channel):
    """The stream is the screen and the keyboard. A message is a new size.

    Linux turns Ctrl-C and a new size into signals for the foreground job, and lets
    a line be edited. gVisor does so only in some releases, and never tells us which
    job that is. There a relay, a process in the terminal's session, asks and sends
    the signals for us, and we hold each line back until it is complete.
    """

    def __init__(self, number: int, size: bytes) -> None:
        import termios

        ours, self.child_end = os.openpty()
        settings = termios.tcgetattr(ours)
        settings[INPUT_FLAGS] |= IUTF8  # or backspace would erase a part of a character
        termios.tcsetattr(ours, termios.TCSANOW, settings)
        super().__init__(number, ours, reading=True, writing=True)
        self.to_relay = self.relay_end = -1
        self.input_ended = False
        # The line that we hold back, and what we have put on the screen for it.
        self.line, self.shown = bytearray(), ""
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
        self.type(data, len(data) + OVERHEAD)

    def type(self, keys: bytes, cost: int) -> None:
        """Types keys. The supervisor is credited with what they cost it, whatever we add or hold back."""
        if self.to_relay >= 0:
            keys = self.interpret(keys)
        self.used += cost - len(keys) - OVERHEAD
        if keys:
            super().on_data(keys)
        else:
            self.consumed(0)
        if self.to_relay >= 0:
            self.show_line()

    def interpret(self, keys: bytes) -> bytes:
        """Does what Linux would with the keys, and returns those that the kernel is to get."""
        import termios

        settings = termios.tcgetattr(self.fd)
        flags, special = settings[LOCAL_FLAGS], settings[CONTROL_CHARACTERS]
        for place, number in (
            (termios.VINTR, _signal.SIGINT),
            (termios.VQUIT, _signal.SIGQUIT),
            (termios.VSUSP, _signal.SIGTSTP),
        ):
            key = special[place]
            if flags & termios.ISIG and key != b"\0" and key in keys:
                keys, self.line, self.shown = keys.rpartition(key)[2], bytearray(), ""  # it discards what was typed ahead of it
                if flags & termios.ECHO:
                    self.echo(b"^" + bytes([key[0] ^ 0x40]))
                self.signal(number)
        if flags & termios.ICANON:
            places = termios.VERASE, termios.VWERASE, termios.VKILL, termios.VEOF
            keys = self.edit(keys, *(special[place][0] or -1 for place in places))
        else:
            keys, self.line = bytes(self.line) + keys, bytearray()
        if keys:
            self.show("")  # the kernel echoes the line that it now gets
        return keys

    def edit(self, keys: bytes, erase: int, erase_word: int, erase_line: int, end: int) -> bytes:
        """Returns the lines that are complete."""
        complete, line = bytearray(), self.line
        for key in keys:
            if key == erase:
                while line and line.pop() & 0xC0 == 0x80:  # the later bytes of a character
                    pass
            elif key == erase_word:
                del line[line.rstrip().rfind(b" ") + 1 :]
            elif key == erase_line:
                line.clear()
            elif key in (10, 13, end):
                complete += line + bytes([key])
                line.clear()
            elif len(line) < LONGEST_LINE:
                line.append(key)
        return bytes(complete)

    def show_line(self) -> None:
        import termios

        text = self.line.decode(errors="ignore") if termios.tcgetattr(self.fd)[LOCAL_FLAGS] & termios.ECHO else ""
        self.show("".join(letter if letter >= " " else "^" + chr(ord(letter) ^ 0x40) for letter in text))
        if self.line:
            ticking.add(self.tick)

    def show(self, line: str) -> None:
        """Changes what the screen has of the line that we hold back."""
        kept = len(os.path.commonprefix([self.shown, line]))
        self.echo(b"\b \b" * (len(self.shown) - kept) + line[kept:].encode())
        self.shown = line

    def echo(self, text: bytes) -> None:
        if text and self.window > 0:
            self.read()  # what the kernel has echoed comes first
        if text and self.window > 0 and self.open:
            self.send(text)

    def signal(self, number: int) -> None:
        if self.to_relay >= 0:
            try:
                os.write(self.to_relay, bytes([number]))
            except OSError:
                pass  # the code has stopped the relay

    def on_finish(self) -> None:
        self.input_ended = True
        ticking.add(self.tick)

    def tick(self) -> None:
        """A terminal's input has no end, but programs take Ctrl-D for one.

        It counts for one read only, and not at all if the terminal changes its mode
        before that, as it does at a shell's prompt. So it is typed again and again.
        """
        unread = select.poll()
        unread.register(self.child_end, select.POLLIN)
        if self.input_ended and not self.pending and not unread.poll(0):
            self.type(b"\x04", 0)
        elif self.line:
            self.type(b"", 0)  # the program may no longer be reading by lines
        elif not self.input_ended:
            ticking.discard(self.tick)

    def release(self) -> None:
        ticking.discard(self.tick)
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
