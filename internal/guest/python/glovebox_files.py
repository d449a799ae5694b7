"""Carries files into and out of the sandbox."""

from __future__ import annotations

import os
import stat
import time

from glovebox_stream import CHUNK, receive, send

WORKSPACE = b"/workspace/"
# File times advance in ticks, so a second write within one would go unseen.
TICK_NS = 20_000_000


def put(path: bytes) -> None:
    """Stores the chunks that follow. The supervisor sends nothing in between."""
    chunks = iter(lambda: receive()[2], b"")
    # Renamed once whole, so that one that does not fit leaves a kept sandbox's files as they were.
    part = b"%s/.part-%d" % (os.path.dirname(path), time.monotonic_ns())
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(part, "xb") as file:
            file.writelines(chunks)
        os.rename(part, path)
    except OSError as error:
        if os.path.lexists(part):
            os.unlink(part)
        for _ in chunks:
            pass
        send("!", b"%s: %s" % (path, os.strerror(error.errno or 0).encode()))


def walk() -> dict[bytes, os.stat_result]:
    """Returns all but the folders below the workspace, following no link."""
    found = {}
    folders = [WORKSPACE]
    while folders:
        folder = folders.pop()
        try:
            for entry in os.scandir(folder):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    found[entry.path] = entry.stat(follow_symlinks=False)
        except OSError:
            send("S", b"u" + folder[len(WORKSPACE) :])
    return found


def _version(info: os.stat_result) -> tuple[int, ...]:
    return info.st_ino, info.st_size, info.st_mtime_ns


def snapshot() -> dict[bytes, tuple[int, ...]]:
    versions = {}
    now = time.time_ns()
    for path, info in walk().items():
        try:
            if abs(now - info.st_mtime_ns) < TICK_NS:
                os.utime(path, ns=(info.st_atime_ns, now - 2 * TICK_NS), follow_symlinks=False)
                info = os.lstat(path)
        except OSError:
            continue
        versions[path] = _version(info)
    return versions


def collect(before: dict[bytes, tuple[int, ...]], count: int, room: int) -> None:
    """Sends what is new or changed, as far as the count and the room go."""
    for path, info in sorted(walk().items()):
        if before.get(path) == _version(info):
            continue
        name = path[len(WORKSPACE) :]
        if not stat.S_ISREG(info.st_mode):
            send("S", b"k" + name)
        elif count == 0:
            send("S", b"n" + name)
        else:
            size = get(name, room)
            if size is not None:
                count, room = count - 1, room - size


def get(name: bytes, room: int) -> int | None:
    """Sends one file and returns its size, or says why not."""
    try:
        fd = os.open(WORKSPACE + name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        send("S", (b"m" if isinstance(error, FileNotFoundError) else b"u") + name)
        return None
    try:
        info = os.fstat(fd)
        if not stat.S_ISREG(info.st_mode) or info.st_size > room:
            send("S", (b"b" if stat.S_ISREG(info.st_mode) else b"k") + name)
            return None
        _announce(name, info)
        for start in range(0, info.st_size, CHUNK):
            send("C", os.read(fd, min(CHUNK, info.st_size - start)))
        return info.st_size
    finally:
        os.close(fd)


def list_all() -> None:
    for path, info in sorted(walk().items()):
        if stat.S_ISREG(info.st_mode):
            _announce(path[len(WORKSPACE) :], info)


def _announce(name: bytes, info: os.stat_result) -> None:
    send("F", info.st_size.to_bytes(8, "big") + name)


def scratch_is_full() -> bool:
    for folder in (WORKSPACE, b"/tmp"):
        usage = os.statvfs(folder)
        if (usage.f_blocks and not usage.f_bavail) or (usage.f_files and not usage.f_favail):
            return True
    return False
