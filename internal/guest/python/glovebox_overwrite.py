"""Writes and moves files as programs do. The init loads this only when it is first asked to."""

from __future__ import annotations

import errno
import os
import stat
import time

import glovebox_files as files
import glovebox_init
import glovebox_manage as manage
from glovebox_inspect import attribute_names, follow
from glovebox_manage import Parent
from glovebox_stream import CHUNK
from glovebox_upload import NEW_FILE, Upload

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

    from glovebox_manage import Pieces


class Overwrite(Upload):
    """Writes into the file that is there, which so keeps its mode and its other names."""

    def __init__(self, number: int, prefix: bytes, *attributes: bytes) -> None:
        super().__init__(number, b"")
        self.prefix, self.attributes = prefix, dict(zip(attributes[::2], attributes[1::2]))

    def create(self, name: bytes, mode: int, mtime: int, size: int) -> bool:
        return False

    def replace(self, kind: int, name: bytes, mode: int, mtime: int, size: int, link: bytes) -> Generator[None, None, None]:
        path = follow(os.path.join(self.folder_path, name))
        self.enter(os.path.dirname(path))
        name = os.path.basename(path) or b"."
        fd, new = _open_to_write(self.folder, name)
        try:
            if new:
                os.fchmod(fd, mode)
            self.prepare(fd, size)
            while size:
                while self.at == len(self.buffer):
                    yield
                written = os.write(fd, self.buffer[self.at : self.at + size])
                self.at, size = self.at + written, size - written
            while self.at == len(self.buffer):  # the supervisor sends the last byte only if the content was whole
                yield
            self.at, new = self.at + 1, False
        finally:
            if os.getpid() == 1:  # a forked worker closes this generator too
                os.close(fd)
                if new:
                    _discard(path)

    def prepare(self, fd: int, size: int) -> None:
        """Does what is likely to fail before the old content goes."""
        info, room = os.fstat(fd), os.fstatvfs(fd)
        if room.f_blocks and size > room.f_bavail * room.f_frsize + info.st_blocks * 512:
            raise OSError(errno.ENOSPC, "")
        for name, value in self.attributes.items():
            os.setxattr(fd, self.prefix + name, value)
        for name in attribute_names(fd, self.prefix):
            if name[len(self.prefix) :] not in self.attributes:
                os.removexattr(fd, name)
        if info.st_size:
            os.ftruncate(fd, 0)


def _open_to_write(folder: int, name: bytes) -> tuple[int, bool]:
    """Also says whether the file is new. It opens no pipe, since even that would wake its reader."""
    try:
        mode = os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return os.open(name, NEW_FILE, 0o600, dir_fd=folder), True
    if not stat.S_ISREG(mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "")
    return files.outside_proc(os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)), False


def _discard(path: bytes) -> None:
    try:
        for _ in manage.remove(None, path, b"1"):
            pass
    except OSError:
        pass  # it was renamed, or never made


def carry(download: files.Download, path: bytes, to: bytes) -> Pieces:
    """Moves as mv does: between filesystems it copies, and the copy gets its name only once it is whole."""
    try:
        yield from manage.move(download, path, to)
        return
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    if not os.access(os.path.dirname(path), os.W_OK):
        raise OSError(errno.EACCES, "")
    part = os.path.join(os.path.dirname(to), b".part-%d" % time.monotonic_ns())
    try:
        yield from _copy_tree(path, part)
        yield from manage.move(download, part, to)
    finally:
        if os.getpid() == 1:
            _discard(part)
    yield from manage.remove(download, path, b"1")


def _copy_tree(source: bytes, target: bytes) -> Pieces:
    left, folders = [(source, target)], []
    while left:
        source, target = left.pop()
        with Parent(source) as (old_folder, old), Parent(target) as (new_folder, new):
            info = os.lstat(old, dir_fd=old_folder)
            if stat.S_ISLNK(info.st_mode):
                os.symlink(os.readlink(old, dir_fd=old_folder), new, dir_fd=new_folder)
            elif stat.S_ISDIR(info.st_mode):
                os.mkdir(new, 0o700, dir_fd=new_folder)
                folders.append((target, info))
                left += [(source + b"/" + name, target + b"/" + name) for name in os.listdir(source)]
            elif stat.S_ISREG(info.st_mode):
                with open(files.outside_proc(os.open(old, files.READ_PLAINLY, dir_fd=old_folder)), "rb") as content:
                    with open(os.open(new, NEW_FILE, 0o600, dir_fd=new_folder), "wb", buffering=0) as copy:
                        yield from _copy_file(content.fileno(), copy.fileno(), info)
            else:
                raise OSError(errno.EXDEV, "")
        yield b""
    for target, info in reversed(folders):  # last, since one may be read-only
        with Parent(target) as (folder, name):
            os.utime(name, ns=(info.st_atime_ns, info.st_mtime_ns), dir_fd=folder, follow_symlinks=False)
            files.set_mode(folder, name, info.st_mode & 0o777)


def _copy_file(source: int, target: int, info: os.stat_result) -> Pieces:
    while data := os.read(source, CHUNK):
        while data:
            data = data[os.write(target, data) :]
        yield b""
    for name in attribute_names(source, b"user."):
        os.setxattr(target, name, os.getxattr(source, name))
    os.fchmod(target, info.st_mode & 0o777)
    os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))


glovebox_init.STREAMS[b"overwrite"] = Overwrite
files.SELECTIONS[b"carry"] = carry
