"""Lets programs rename the folders of a project.

An overlay that a plain user may mount refuses, with EXDEV, to rename a folder that exists
in a lower layer. So the kernel tells the init of each rename first. The init builds such a
folder anew in the upper layer, under the same name, and the program's own call then goes on.
Nothing here is a wall: it all happens inside the sandbox, with the code's own rights.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys

import glovebox_files as files
from glovebox_process import libc
from glovebox_stream import readers

LISTENER = 63  # renames.go has the same
RECEIVE, SEND, CONTINUE = 0xC0502100 - (1 << 32), 0xC0182101 - (1 << 32), 1  # as C's int has them
NOTICE_SIZE, AT_FDCWD, PATH_MAX = 80, -100, 4096
# The one call that takes no folder first: rename, which only x86-64 has.
PLAIN_RENAME = 82


def number(data: bytes, at: int, size: int, signed: bool = False) -> int:
    return int.from_bytes(data[at : at + size], sys.byteorder, signed=signed)


def rename(old: bytes, new: bytes) -> None:
    """Takes absolute paths, with which the kernel ignores the descriptor, and the filter does not."""
    os.rename(old, new, src_dir_fd=LISTENER)


def rename_at(folder: int, name: bytes, new_folder: int, new_name: bytes) -> None:
    lift(b"/proc/self/fd/%d/%s" % (folder, name))
    rename(b"/proc/self/fd/%d/%s" % (folder, name), b"/proc/self/fd/%d/%s" % (new_folder, new_name))


def move(old: bytes, new: bytes) -> None:
    """Moves a folder entry by entry where it must, into what may be there already."""
    status = os.lstat(old)
    if not stat.S_ISDIR(status.st_mode):
        return rename(old, new)
    os.chmod(old, status.st_mode | stat.S_IRWXU)
    try:
        rename(old, new)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.ENOTEMPTY):
            raise
        os.makedirs(new, exist_ok=True)
        os.chmod(new, stat.S_IRWXU)
        for name in os.listdir(old):
            move(old + b"/" + name, new + b"/" + name)
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        os.rmdir(old)
    finally:
        for path in filter(os.path.isdir, (old, new)):
            os.chmod(path, status.st_mode)


def is_project_folder(status: os.stat_result) -> bool:
    if not stat.S_ISDIR(status.st_mode):
        return False
    device = b"%d:%d" % (os.major(status.st_dev), os.minor(status.st_dev))
    with open("/proc/self/mountinfo", "rb") as mounts:
        return any(line.split()[2] == device and b" - overlay project " in line for line in mounts)


def lift(path: bytes) -> None:
    """If it fails, all is put back, and the program gets the kernel's own answer."""
    with contextlib.suppress(OSError, RecursionError):
        above, name = os.path.split(path.rstrip(b"/"))
        if name in (b".", b"..") or not is_project_folder(os.lstat(above + b"/" + name)):
            return
        folder = files.open_folder(above)  # a descriptor keeps the paths short, and the place fixed
        path, aside = (b"/proc/self/fd/%d/%s" % (folder, n) for n in (name, b".renaming-" + os.urandom(6).hex().encode()))
        try:
            try:
                move(path, aside)
            finally:
                if os.path.lexists(aside):
                    move(aside, path)
        finally:
            os.close(folder)


def source_of(notice: bytes) -> bytes:
    """Reads a struct seccomp_notif, and returns a path by which the init reaches what is to be renamed."""
    pid = number(notice, 8, 4)
    plain = number(notice, 16, 4) == PLAIN_RENAME
    folder = AT_FDCWD if plain else number(notice, 32, 4, signed=True)
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        name = os.pread(memory, PATH_MAX, number(notice, 32 if plain else 40, 8)).partition(b"\0")[0]
    finally:
        os.close(memory)
    return os.path.join(b"/proc/%d/cwd" % pid if folder == AT_FDCWD else b"/proc/%d/fd/%d" % (pid, folder), name)


def answer() -> None:
    import _ctypes

    class Byte(_ctypes._SimpleCData):  # type: ignore[type-arg]
        _type_ = "B"

    notice = (Byte * NOTICE_SIZE)()
    if libc("ioctl")(LISTENER, RECEIVE, notice):
        return  # the caller has died
    with contextlib.suppress(OSError, OverflowError):
        lift(source_of(bytes(notice)))
    libc("ioctl")(LISTENER, SEND, bytes(notice)[:8] + bytes(12) + CONTINUE.to_bytes(4, sys.byteorder))


if os.path.lexists(f"/proc/self/fd/{LISTENER}"):
    os.set_inheritable(LISTENER, False)
    files.rename_at, readers[LISTENER] = rename_at, answer
