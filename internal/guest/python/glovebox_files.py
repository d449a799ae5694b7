"""Carries files out of the sandbox, as the entries that tree.go describes.

The code chooses where links lead, and this process alone can open its own entries
in /proc. So all that is read or changed is first opened, and refused if it is there.
"""

from __future__ import annotations

import errno
import os
import stat
import time

from glovebox_stream import CHUNK, Stream, runnable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator

WORKSPACE = b"/workspace"
FILE, FOLDER, LINK, HARD_LINK = b"fdlh"
# In place of an entry that stays behind, and why.
NOT_REGULAR, UNREADABLE, TOO_MANY, TOO_BIG = b"kunb"
ENTRY_HEADER = 23
# Follows no link, and does not wait for a pipe's writer.
READ_PLAINLY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
PROC = os.stat("/proc/self").st_dev

CLOCK_REALTIME_COARSE = 5
LONGEST_TICK_NS = 20_000_000

# What the workspace held at the last snapshot: each file's version and, where that could miss a change, its hash.
_before: dict[bytes, tuple[tuple[int, ...], int | None]] = {}


def outside_proc(fd: int) -> int:
    if os.fstat(fd).st_dev == PROC:
        os.close(fd)
        raise OSError(errno.EACCES, "")
    return fd


def open_folder(path: bytes, make: bool = False) -> int:
    try:
        return outside_proc(os.open(path, os.O_PATH | os.O_DIRECTORY))
    except FileNotFoundError:
        if not make:
            raise
    above = b""
    for name in path.split(b"/"):  # os.makedirs recurses, and a deep path would end the init
        above += name + b"/"
        if not os.path.isdir(above):
            os.mkdir(above)
    return open_folder(path)


def rename_at(folder: int, name: bytes, new_folder: int, new_name: bytes) -> None:
    """glovebox_renames replaces this."""
    os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)


def set_mode(folder: int, name: bytes, mode: int) -> None:
    """Follows no link, which chmod itself cannot promise."""
    fd = outside_proc(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder))
    try:
        if stat.S_ISLNK(os.fstat(fd).st_mode):
            raise OSError(errno.ELOOP, "")
        os.chmod(f"/proc/self/fd/{fd}", mode)
    finally:
        os.close(fd)


class Download(Stream):
    """Sends entries as fast as the window allows, a chunk at a turn."""

    def __init__(self, number: int, what: bytes, root: bytes, count: bytes, room: bytes, *arguments: bytes) -> None:
        super().__init__(number)
        self.count, self.room = int(count), int(room)
        self.pieces = SELECTIONS[what](self, root, *arguments)
        self.buffer = b""
        # The first name of each inode that has several, if hard links are to be kept.
        self.inodes: dict[tuple[int, int], bytes] | None = None
        self.on_credit()

    def on_credit(self) -> None:
        runnable.add(self.step)

    def on_close(self) -> None:
        runnable.discard(self.step)
        self.pieces.close()

    on_fork = on_close

    def step(self) -> None:
        if self.window <= 0 or not self.open:
            runnable.discard(self.step)
            return
        ended, failure, pieces, size = False, None, [self.buffer], len(self.buffer)
        try:
            for _ in range(256):  # a long walk yields empty pieces, so that it holds up nothing else
                if size >= CHUNK:
                    break
                pieces.append(piece := next(self.pieces))
                size += len(piece)
        except StopIteration:
            ended = True
        except OSError as error:
            ended, failure = True, error
        if size:
            data = b"".join(pieces)
            self.send(data[:CHUNK])
            self.buffer = data[CHUNK:]
        if ended:
            runnable.discard(self.step)
            self.close(failure)

    def one(self, path: bytes) -> Generator[bytes, None, None]:
        # A missing file is an error, where an unreadable one is skipped. Even to open a pipe would wake its writer.
        if stat.S_ISREG(os.lstat(path).st_mode):
            yield from self.file(path, os.path.basename(path))
        else:
            yield entry(NOT_REGULAR, os.path.basename(path))

    def tree(self, root: bytes) -> Generator[bytes, None, None]:
        os.close(open_folder(root))
        for name, kind in (yield from _walk(root)):
            path = root + b"/" + name
            if kind == FILE:
                yield from self.file(path, name, may_vanish=True)
            elif kind in (FOLDER, LINK):
                try:
                    yield _folder_or_link(kind, path, name)
                except FileNotFoundError:
                    if kind == FOLDER:  # it may be made again before the turn of what was in it
                        yield _header(FOLDER, 0o755, time.time_ns(), 0, name, b"")
            else:
                yield entry(kind, name)

    def linked_tree(self, root: bytes) -> Generator[bytes, None, None]:
        self.inodes = {}
        yield from self.tree(root)

    def names(self, root: bytes) -> Generator[bytes, None, None]:
        for name, info in _statuses(root, (yield from _walk(root))):
            yield entry(FILE, name, info) if info and stat.S_ISREG(info.st_mode) else b""

    def changes(self, root: bytes) -> Generator[bytes, None, None]:
        """Sends what is new or changed since the snapshot."""
        found, others = (yield from _walk(root)), self.count
        filled = {name.rpartition(b"/")[0] for name, _ in found}
        for name, info in _statuses(root, found):
            version, digest = _before.get(name, ((), None))
            if not info:
                yield entry(UNREADABLE, name)
            elif version == _version(info) and (digest is None or digest == _hash(root + b"/" + name)):
                yield b""
            elif name in filled and info.st_mode & 0o55 == 0o55:  # its files imply it, unless it is private
                yield b""
            elif stat.S_ISREG(info.st_mode):
                yield from self.file(root + b"/" + name, name)
            elif not (stat.S_ISDIR(info.st_mode) or stat.S_ISLNK(info.st_mode)):
                yield entry(NOT_REGULAR, name)
            elif others == 0:
                yield entry(TOO_MANY, name)
            else:
                try:
                    yield _folder_or_link(FOLDER if stat.S_ISDIR(info.st_mode) else LINK, root + b"/" + name, name)
                    others -= 1
                except OSError:
                    yield entry(UNREADABLE, name)

    def file(self, path: bytes, name: bytes, offset: int = 0, length: int = -1, may_vanish: bool = False) -> Iterator[bytes]:
        if self.count == 0:
            yield entry(TOO_MANY, name)
            return
        try:
            fd = os.open(path, READ_PLAINLY)
        except OSError as error:
            if not (may_vanish and error.errno == errno.ENOENT):
                yield entry(NOT_REGULAR if error.errno in (errno.ELOOP, errno.ENXIO) else UNREADABLE, name)
            return
        try:
            info = os.fstat(fd)
            left = info.st_size - offset if offset < info.st_size else 0
            if 0 <= length < left:
                left = length
            if info.st_dev == PROC or not stat.S_ISREG(info.st_mode):
                yield entry(UNREADABLE if info.st_dev == PROC else NOT_REGULAR, name)
                return
            if self.inodes is not None and info.st_nlink > 1:
                first = self.inodes.setdefault((info.st_ino, info.st_mtime_ns), name)
                if first != name:
                    yield entry(HARD_LINK, name, info, first)
                    return
            if left > self.room:
                yield entry(TOO_BIG, name)
                return
            self.count, self.room, whole = self.count - 1, self.room - left, b"\1"
            ready = _header(FILE, info.st_mode, info.st_mtime_ns, left, name, b"")
            while left:
                piece = os.pread(fd, left if left < CHUNK else CHUNK, offset)
                if not piece:  # it has shrunk, and its size has been announced
                    piece, whole = bytes(min(left, CHUNK)), b"\0"
                left, offset, ready = left - len(piece), offset + len(piece), ready + piece
                if left:
                    yield ready
                    ready = b""
            yield ready + whole
        finally:
            os.close(fd)


# What a download can hold. glovebox_manage.py adds to these.
SELECTIONS: dict[bytes, Callable[..., Generator[bytes, None, None]]] = {
    b"file": Download.one,
    b"tree": Download.tree,
    b"linked tree": Download.linked_tree,
    b"names": Download.names,
    b"changes": Download.changes,
}


def entry(kind: int, name: bytes, info: os.stat_result | None = None, link: bytes = b"") -> bytes:
    mode, mtime, size = (info.st_mode, info.st_mtime_ns, info.st_size * (kind == FILE)) if info else (0, 0, 0)
    return _header(kind, mode, mtime, size, name, link)


def _folder_or_link(kind: int, path: bytes, name: bytes) -> bytes:
    parent, _, last = path.rpartition(b"/")
    folder = open_folder(parent)
    try:
        return entry(kind, name, os.lstat(last, dir_fd=folder), os.readlink(last, dir_fd=folder) if kind == LINK else b"")
    finally:
        os.close(folder)


def _header(kind: int, mode: int, mtime: int, size: int, name: bytes, link: bytes) -> bytes:
    head = ((kind << 16 | mode & 0o777) << 64 | mtime & (1 << 64) - 1) << 96 | size << 32 | len(name) << 16 | len(link)
    return head.to_bytes(ENTRY_HEADER, "big") + name + link


def scan(folder: int) -> list[tuple[bytes, int]]:
    """Returns the names in a folder with their kinds, which on most filesystems takes no call for each."""
    with os.scandir(b"/proc/self/fd/%d" % folder) as items:
        return [
            (
                item.name,
                LINK if item.is_symlink() else FILE if item.is_file() else FOLDER if item.is_dir() else NOT_REGULAR,
            )
            for item in items
        ]


def _walk(root: bytes) -> Generator[bytes, None, list[tuple[bytes, int]]]:
    """Returns the names below a folder with their kinds, sorted, following no link."""
    found: dict[bytes, int] = {}
    prefixes = [b""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            folder = open_folder(root + b"/" + prefix)
            try:
                items = scan(folder)
            finally:
                os.close(folder)
        except OSError as error:
            if error.errno != errno.ENOENT:
                found[prefix[:-1]] = UNREADABLE
            continue
        for name, kind in items:
            found[prefix + name] = kind
            if kind == FOLDER:
                prefixes.append(prefix + name + b"/")
        yield b""
    return sorted(found.items())


def _statuses(root: bytes, found: list[tuple[bytes, int]]) -> Iterator[tuple[bytes, os.stat_result | None]]:
    """Leaves out what has gone since the walk. What cannot be read has no status."""
    for name, kind in found:
        try:
            yield name, None if kind == UNREADABLE else os.lstat(root + b"/" + name)
        except FileNotFoundError:
            pass
        except OSError:
            yield name, None


def _version(info: os.stat_result) -> tuple[int, ...]:
    return (info.st_mode,) if stat.S_ISDIR(info.st_mode) else (info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns)


def _hash(path: bytes) -> int:
    try:
        with open(outside_proc(os.open(path, READ_PLAINLY)), "rb") as file:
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
    for name, info in _statuses(WORKSPACE, found):
        if not info:
            continue
        recent = stat.S_ISREG(info.st_mode) and info.st_mtime_ns >= tick
        _before[name] = _version(info), _hash(WORKSPACE + b"/" + name) if recent and info.st_size <= CHUNK else None
        while (
            recent
            and info.st_size > CHUNK
            and 0 <= info.st_mtime_ns - time.clock_gettime_ns(CLOCK_REALTIME_COARSE) < LONGEST_TICK_NS
        ):
            time.sleep(0.001)


def scratch_is_full() -> int:
    """Returns the bits of an exit's report: one if either is full, and another if that is the workspace alone."""
    for folder, signs in ((b"/tmp", 1), (WORKSPACE, 1 | 32)):
        usage = os.statvfs(folder)
        if (usage.f_blocks and not usage.f_bavail) or (usage.f_files and not usage.f_favail):
            return signs
    return 0
