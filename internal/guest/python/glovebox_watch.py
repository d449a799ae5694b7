"""Reports the changes in a folder, as the records that watch.go reads. The init loads this only when one is first watched.

Nothing is queued here. While the supervisor does not read, events wait in the
kernel, and if that drops any the watch ends with an error.
"""

from __future__ import annotations

import _ctypes
import errno
import os
import sys

import glovebox_files as files
import glovebox_init
from glovebox_inspect import details, entries, record
from glovebox_process import libc
from glovebox_stream import CHUNK, Stream, readers, runnable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

# watch.go has the same.
CREATED, WRITTEN, REMOVED, RENAMED, TOUCHED, CAUGHT_UP = b"c", b"w", b"r", b"m", b"a", b"."
MOST_FOLDERS = 20_000

MODIFY, ATTRIB, MOVED_FROM, MOVED_TO, CREATE, DELETE, DELETE_SELF, MOVE_SELF = 2, 4, 0x40, 0x80, 0x100, 0x200, 0x400, 0x800
OVERFLOW, IGNORED, IS_FOLDER = 0x4000, 0x8000, 0x40000000
KINDS = {
    MODIFY: WRITTEN,
    ATTRIB: TOUCHED,
    MOVED_FROM: RENAMED,
    MOVED_TO: CREATED,
    CREATE: CREATED,
    DELETE: REMOVED,
    DELETE_SELF: REMOVED,
    MOVE_SELF: RENAMED,
}
ALL_KINDS = sum(KINDS)
EVENT_HEADER = 16


def _call(name: str, *arguments: int | bytes) -> int:
    result: int = libc(name)(*arguments)
    if result < 0:
        raise OSError(_ctypes.get_errno(), "")
    return result


class Watch(Stream):
    """Answers its opening, and each message, with CAUGHT_UP once it has sent all that happened before."""

    def __init__(self, number: int, root: bytes, recursive: bytes, described: bytes, prefix: bytes) -> None:
        self.fd = _call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        super().__init__(number)
        self.root, self.recursive, self.described, self.prefix = root, recursive, described, prefix
        # What the names in each watched folder begin with: nothing for the root, and else its name and a slash.
        self.folders: dict[int, bytes] = {}
        self.questions = 0
        self.pieces = self.report()
        self.buffer = b""
        self.on_credit()

    def on_credit(self) -> None:
        readers.pop(self.fd, None)
        runnable.add(self.step)

    def on_message(self, message: bytes) -> None:
        self.questions += 1
        self.on_credit()

    def on_close(self) -> None:
        runnable.discard(self.step)
        readers.pop(self.fd, None)
        os.close(self.fd)

    def step(self) -> None:
        if self.window <= 0 or not self.open:
            runnable.discard(self.step)
            return
        failure = None
        try:
            for _ in range(256):  # so that a large tree holds up nothing else
                if len(self.buffer) >= CHUNK:
                    break
                if (piece := next(self.pieces)) is None:
                    runnable.discard(self.step)
                    readers[self.fd] = self.on_credit
                    break
                self.buffer += piece
        except OSError as error:
            failure = error
        if self.buffer:
            self.send(self.buffer[:CHUNK])
            self.buffer = self.buffer[CHUNK:]
        if failure:
            self.close(failure)
            self.on_close()

    def report(self) -> Generator[bytes | None, None, None]:
        """Yields None when there is nothing more to say for now."""
        yield from self.add(b"", announce=False)
        yield record(CAUGHT_UP)
        while True:
            try:
                data, at = os.read(self.fd, CHUNK), 0
            except BlockingIOError:
                asked, self.questions = self.questions, 0
                yield record(CAUGHT_UP) * asked or None
                continue
            while at < len(data):
                watch, mask, _, size = (int.from_bytes(data[i : i + 4], sys.byteorder) for i in range(at, at + EVENT_HEADER, 4))
                at += EVENT_HEADER + size
                yield from self.handle(watch, mask, data[at - size : at].rstrip(b"\0"))

    def handle(self, watch: int, mask: int, name: bytes) -> Iterator[bytes]:
        if mask & OVERFLOW:
            raise OSError(errno.EOVERFLOW, "")
        above, kind = self.folders.get(watch), KINDS.get(mask & ALL_KINDS)
        if mask & IGNORED:
            self.folders.pop(watch, None)
        if above is None or not kind or (above and not name):  # what befalls a folder itself is also told to its parent
            yield b""
            return
        yield self.event(kind, above + name or b".")
        if mask & MOVE_SELF:
            self.drop(b"")
        elif self.recursive and mask & IS_FOLDER and mask & MOVED_FROM:
            self.drop(above + name + b"/")
        elif self.recursive and mask & IS_FOLDER and kind == CREATED:
            yield from self.add(above + name + b"/", announce=bool(mask & CREATE))

    def event(self, kind: bytes, name: bytes) -> bytes:
        if self.described and kind not in (REMOVED, RENAMED):
            try:
                return record(kind, name, *details(os.path.join(self.root, name), self.prefix))
            except OSError:
                pass  # it has gone again
        return record(kind, name)

    def add(self, top: bytes, announce: bool) -> Iterator[bytes]:
        """A new folder may be filled before it is watched, so what is found in one is announced."""
        left = [top]
        while left:
            above = left.pop()
            path = os.path.join(self.root, above)
            try:
                self.watch(path, above)
                found = entries(path) if self.recursive else []
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                if not above:
                    raise
                found = []  # it has gone meanwhile, or is closed to us
            for name, kind in found:
                if kind == files.FOLDER:
                    left.append(above + name + b"/")
                if announce:
                    yield self.event(CREATED, above + name)
                if announce and kind == files.FILE:
                    yield self.event(WRITTEN, above + name)
            yield b""

    def watch(self, path: bytes, above: bytes) -> None:
        if len(self.folders) >= MOST_FOLDERS:
            raise OSError(errno.ENOSPC, "")  # as the kernel says of its own limit
        folder = files.open_folder(path)
        try:
            self.folders[_call("inotify_add_watch", self.fd, b"/proc/self/fd/%d" % folder, ALL_KINDS)] = above
        finally:
            os.close(folder)

    def drop(self, top: bytes) -> None:
        for watch in [watch for watch, above in self.folders.items() if above.startswith(top)]:
            del self.folders[watch]
            libc("inotify_rm_watch")(self.fd, watch)


glovebox_init.STREAMS[b"watch"] = Watch
