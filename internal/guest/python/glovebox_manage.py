"""Looks at, moves and removes files. The init loads this only when it is first asked for one of these."""

from __future__ import annotations

import errno
import os
import stat

import glovebox_files as files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

    # An operation yields entries, and empty pieces to let the init do other work.
    Pieces = Generator[bytes, None, None]


class Parent:
    """Holds open the folder that a path is in, and gives that and the path's last name."""

    def __init__(self, path: bytes, make: bool = False) -> None:
        self.path = path
        self.fd = files.open_folder(os.path.dirname(path), make)

    def __enter__(self) -> tuple[int, bytes]:
        return self.fd, os.path.basename(self.path) or b"."

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        os.close(self.fd)
        if isinstance(error, OSError):
            error.filename = self.path


def _describe(folder: int, name: bytes, shown: bytes) -> bytes:
    info = os.lstat(name, dir_fd=folder)
    kind = {stat.S_IFREG: files.FILE, stat.S_IFDIR: files.FOLDER, stat.S_IFLNK: files.LINK}.get(stat.S_IFMT(info.st_mode))
    return files.entry(kind or files.NOT_REGULAR, shown, info, os.readlink(name, dir_fd=folder) if kind == files.LINK else b"")


def describe(_: files.Download, path: bytes) -> Pieces:
    with Parent(path) as (folder, name):
        yield _describe(folder, name, b"it")


def list_folder(_: files.Download, path: bytes) -> Pieces:
    folder = files.open_folder(path)
    try:
        for name, _kind in sorted(files.scan(folder)):
            try:
                yield _describe(folder, name, name)
            except FileNotFoundError:
                pass  # it was removed meanwhile
    finally:
        os.close(folder)


def read_range(download: files.Download, path: bytes, offset: bytes, length: bytes) -> Pieces:
    os.lstat(path)  # a missing file is an error, where an unreadable one is skipped
    yield from download.file(path, os.path.basename(path), int(offset), int(length))


def change_mode(_: files.Download, path: bytes, mode: bytes) -> Pieces:
    with Parent(path) as (folder, name):
        files.set_mode(folder, name, int(mode))
    yield b""


def make_folder(_: files.Download, path: bytes, mode: bytes) -> Pieces:
    with Parent(path, make=True) as (folder, name):
        if not os.path.isdir(path):
            os.mkdir(name, dir_fd=folder)
            files.set_mode(folder, name, int(mode))
    yield b""


def move(_: files.Download, path: bytes, to: bytes) -> Pieces:
    with Parent(path) as (folder, name):
        os.lstat(name, dir_fd=folder)  # before any folder is made for it
        with Parent(to, make=True) as (new_folder, new_name):
            files.rename_at(folder, name, new_folder, new_name)
    yield b""


def remove(_: object, path: bytes, recursive: bytes) -> Pieces:
    with Parent(path) as (folder, name):
        if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            os.unlink(name, dir_fd=folder)
        elif recursive:
            yield from _remove_tree(folder, name)
        else:
            os.rmdir(name, dir_fd=folder)


def _remove_tree(parent: int, top: bytes) -> Pieces:
    """Holds one folder open at a time and uses no long path, so that no tree is too deep for it."""
    here = os.dup(parent)
    # For each folder on the way down: its inode, and what is left in it.
    levels = [(os.fstat(here).st_ino, [(top, files.FOLDER)])]
    try:
        while levels[0][1]:
            left = levels[-1][1]
            if not left:
                levels.pop()
                here = _step(here, b"..")
                if os.fstat(here).st_ino != levels[-1][0]:  # the code has moved it, and what is above it now must stay
                    raise OSError(errno.EBUSY, "")
                os.rmdir(levels[-1][1].pop()[0], dir_fd=here)
            elif left[-1][1] == files.FOLDER:
                if not os.access(left[-1][0], os.R_OK | os.W_OK | os.X_OK, dir_fd=here):  # as in Go's module cache
                    files.set_mode(here, left[-1][0], 0o700)
                here = _step(here, left[-1][0])
                levels.append((os.fstat(here).st_ino, files.scan(here)))
            else:
                try:
                    os.unlink(left.pop()[0], dir_fd=here)
                except FileNotFoundError:
                    pass  # the code removed it meanwhile
            yield b""
    finally:
        os.close(here)


def _step(folder: int, name: bytes) -> int:
    reached = files.outside_proc(os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder))
    os.close(folder)
    return reached


files.SELECTIONS.update(
    {
        b"stat": describe,
        b"list": list_folder,
        b"range": read_range,
        b"chmod": change_mode,
        b"mkdir": make_folder,
        b"move": move,
        b"remove": remove,
    }
)
