"""Carries files into and out of the sandbox, as the entries that tree.go describes."""

from __future__ import annotations

import errno
import os
import stat
import time

from glovebox_stream import CHUNK, Stream, runnable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

WORKSPACE = b"/workspace"
FILE, FOLDER, LINK = b"fdl"
# In place of an entry that stays behind, and why.
NOT_REGULAR, UNREADABLE, TOO_MANY, TOO_BIG = b"kunb"
ENTRY_HEADER = 23

CLOCK_REALTIME_COARSE = 5
LONGEST_TICK_NS = 20_000_000

# What the workspace held at the last snapshot: each file's version and, where that could miss a change, its hash.
_before: dict[bytes, tuple[tuple[int, ...], int | None]] = {}


class Upload(Stream):
    """Stores the entries that arrive below a folder, and closes with the first error."""

    def __init__(self, number: int, root: bytes) -> None:
        super().__init__(number)
        self.root = root
        self.buffer = bytearray()
        self.folders: list[tuple[bytes, int, int]] = []
        self.steps = self.store()
        next(self.steps)

    def on_data(self, data: bytes) -> None:
        self.buffer += data
        self.consumed(len(data))
        try:
            next(self.steps)
        except OSError as error:
            self.close(error)

    def on_finish(self) -> None:
        try:
            # Last, and children first: a folder may be read-only, and filling it changes its time.
            for path, mode, mtime in reversed(self.folders):
                _set_attributes(path, mode, mtime)
        except OSError as error:
            self.close(error)
        self.close()

    def on_close(self) -> None:
        self.steps.close()

    def take(self, size: int) -> Generator[None, None, bytes]:
        while len(self.buffer) < size:
            yield
        data = bytes(self.buffer[:size])
        del self.buffer[:size]
        return data

    def store(self) -> Generator[None, None, None]:
        while True:
            head = yield from self.take(ENTRY_HEADER)
            mode, mtime, size, name_size, link_size = (
                int.from_bytes(head[start:end], "big", signed=True)
                for start, end in ((1, 3), (3, 11), (11, 19), (19, 21), (21, 23))
            )
            path = os.path.join(self.root, (yield from self.take(name_size)))
            link = yield from self.take(link_size)
            # Renamed once whole, so that a file that does not fit, or never ends, leaves the old one as it was.
            part = b"%s/.part-%d" % (os.path.dirname(path), time.monotonic_ns())
            try:
                folder = path if head[0] == FOLDER else os.path.dirname(path)
                if not os.path.isdir(folder):
                    os.makedirs(folder)
                if head[0] == FOLDER:
                    self.folders.append((path, mode, mtime))
                    continue
                if head[0] == LINK:
                    os.symlink(link, part)
                else:
                    yield from self.fill(part, size)
                _set_attributes(part, -1 if head[0] == LINK else mode, mtime)
                os.rename(part, path)
                part = b""
            except OSError as error:
                raise OSError(error.errno, "", path) from None
            finally:
                if part and os.getpid() == 1 and os.path.lexists(part):  # a forked worker closes this generator too
                    os.unlink(part)

    def fill(self, path: bytes, size: int) -> Generator[None, None, None]:
        with open(path, "xb", buffering=0) as file:
            while size:
                while not self.buffer:
                    yield
                written = file.write(self.buffer[:size])
                del self.buffer[:written]
                size -= written
        yield from self.take(1)  # the supervisor sends the last byte only if the content was whole


def _set_attributes(path: bytes, mode: int, mtime: int) -> None:
    if mode >= 0:
        os.chmod(path, mode)
    if mtime:
        os.utime(path, ns=(mtime, mtime), follow_symlinks=False)


class Download(Stream):
    """Sends entries as fast as the window allows, a chunk at a turn."""

    def __init__(self, number: int, what: bytes, root: bytes, count: bytes, room: bytes) -> None:
        super().__init__(number)
        self.count, self.room = int(count), int(room)
        self.pieces = {b"file": self.one, b"tree": self.tree, b"names": self.names, b"changes": self.changes}[what](root)
        self.buffer = b""
        self.on_credit()

    def on_credit(self) -> None:
        runnable.add(self.step)

    def on_close(self) -> None:
        runnable.discard(self.step)
        self.pieces.close()

    def step(self) -> None:
        if self.window <= 0 or not self.open:
            runnable.discard(self.step)
            return
        ended, failure = False, None
        try:
            for _ in range(256):  # a long walk yields empty pieces, so that it holds up nothing else
                if len(self.buffer) >= CHUNK:
                    break
                self.buffer += next(self.pieces)
        except StopIteration:
            ended = True
        except OSError as error:
            ended, failure = True, error
        if self.buffer:
            self.send(self.buffer[:CHUNK])
            self.buffer = self.buffer[CHUNK:]
        if ended:
            runnable.discard(self.step)
            self.close(failure)

    def one(self, path: bytes) -> Generator[bytes, None, None]:
        os.lstat(path)  # a missing file is an error, where an unreadable one is skipped
        yield from self.file(path, os.path.basename(path))

    def tree(self, root: bytes) -> Generator[bytes, None, None]:
        if not stat.S_ISDIR(os.stat(root).st_mode):
            raise OSError(errno.ENOTDIR, "", root)
        for name, info in (yield from _walk(root, folders=True)):
            if not info:
                yield _entry(UNREADABLE, name)
            elif stat.S_ISDIR(info.st_mode):
                yield _entry(FOLDER, name, info)
            elif stat.S_ISLNK(info.st_mode):
                yield _entry(LINK, name, info, os.readlink(root + b"/" + name))
            else:
                yield from self.file(root + b"/" + name, name)

    def names(self, root: bytes) -> Generator[bytes, None, None]:
        for name, info in (yield from _walk(root)):
            if info and stat.S_ISREG(info.st_mode):
                yield _entry(FILE, name, info)

    def changes(self, root: bytes) -> Generator[bytes, None, None]:
        """Sends what is new or changed since the snapshot."""
        for name, info in (yield from _walk(root)):
            version, digest = _before.get(name, ((), None))
            if not info:
                yield _entry(UNREADABLE, name)
            elif version == _version(info) and (digest is None or digest == _hash(root + b"/" + name)):
                yield b""
            elif not stat.S_ISREG(info.st_mode):
                yield _entry(NOT_REGULAR, name)
            else:
                yield from self.file(root + b"/" + name, name)

    def file(self, path: bytes, name: bytes) -> Iterator[bytes]:
        if self.count == 0:
            yield _entry(TOO_MANY, name)
            return
        try:
            file = open(path, "rb", buffering=0, opener=_open_plainly)
        except OSError as error:
            yield _entry(NOT_REGULAR if error.errno in (errno.ELOOP, errno.EISDIR, errno.ENXIO) else UNREADABLE, name)
            return
        with file:
            info = os.fstat(file.fileno())
            if not stat.S_ISREG(info.st_mode) or info.st_size > self.room:
                yield _entry(TOO_BIG if stat.S_ISREG(info.st_mode) else NOT_REGULAR, name)
                return
            self.count, self.room, left, whole = self.count - 1, self.room - info.st_size, info.st_size, True
            yield _entry(FILE, name, info)
            while left:
                piece = file.read(min(left, CHUNK))
                if not piece:  # it has shrunk, and its size has been announced
                    piece, whole = bytes(min(left, CHUNK)), False
                left -= len(piece)
                yield piece
            yield bytes([whole])


def _open_plainly(path: str, flags: int) -> int:
    """Follows no link, and does not wait for a pipe's writer."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _entry(kind: int, name: bytes, info: os.stat_result | None = None, link: bytes = b"") -> bytes:
    mode, mtime, size = (info.st_mode & 0o777, info.st_mtime_ns, info.st_size * (kind == FILE)) if info else (0, 0, 0)
    numbers = (kind, 1), (mode, 2), (mtime % (1 << 64), 8), (size, 8), (len(name), 2), (len(link), 2)
    return b"".join(number.to_bytes(width, "big") for number, width in numbers) + name + link


def _walk(root: bytes, folders: bool = False) -> Generator[bytes, None, list[tuple[bytes, os.stat_result | None]]]:
    """Returns what is below a folder, sorted, following no link. What cannot be read has no status."""
    found: dict[bytes, os.stat_result | None] = {}
    prefixes = [b""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            names = os.listdir(root + b"/" + prefix)
        except OSError:
            found[prefix[:-1]] = None
            continue
        for name in names:
            name = prefix + name
            try:
                info = os.lstat(root + b"/" + name)
            except FileNotFoundError:
                continue
            except OSError:
                found[name] = None
                continue
            if stat.S_ISDIR(info.st_mode):
                prefixes.append(name + b"/")
            if folders or not stat.S_ISDIR(info.st_mode):
                found[name] = info
            yield b""
    return sorted(found.items())


def _version(info: os.stat_result) -> tuple[int, ...]:
    return info.st_ino, info.st_size, info.st_mtime_ns


def _hash(path: bytes) -> int:
    try:
        with open(path, "rb", opener=_open_plainly) as file:
            return hash(file.read(CHUNK + 1))
    except OSError:
        return 0


def snapshot() -> None:
    """Notes what the workspace holds, and changes nothing in it.

    File times advance in ticks, so a file that was written in this one could be
    written again and look the same. A small one is hashed; for a large one we wait.
    """
    walk = _walk(WORKSPACE)
    try:
        while True:
            next(walk)
    except StopIteration as end:
        found = end.value
    _before.clear()
    tick = time.clock_gettime_ns(CLOCK_REALTIME_COARSE)
    for name, info in found:
        if not info:
            continue
        recent = stat.S_ISREG(info.st_mode) and 0 <= info.st_mtime_ns - tick < LONGEST_TICK_NS
        _before[name] = _version(info), _hash(WORKSPACE + b"/" + name) if recent and info.st_size <= CHUNK else None
        while recent and info.st_size > CHUNK and info.st_mtime_ns >= time.clock_gettime_ns(CLOCK_REALTIME_COARSE):
            time.sleep(0.001)


def scratch_is_full() -> bool:
    for folder in (WORKSPACE, b"/tmp"):
        usage = os.statvfs(folder)
        if (usage.f_blocks and not usage.f_bavail) or (usage.f_files and not usage.f_favail):
            return True
    return False
