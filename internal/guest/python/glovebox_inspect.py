"""Describes files in full, as the records that inspect.go reads. The init loads this only when it is first asked for one."""

from __future__ import annotations

import errno
import os
import stat

import glovebox_files as files
from glovebox_manage import Parent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from glovebox_manage import Pieces

# inspect.go has the same.
LARGEST_RECORD = 1 << 17
MOST_LINKS = 40


def _names(table: str, own: int) -> dict[int, bytes]:
    """The modules pwd and grp are not in every Python. Under Docker the table has another name for our own id."""
    try:
        with open(table, "rb") as file:
            rows = [line.split(b":") for line in file]
    except OSError:
        rows = []
    return {**{int(row[2]): row[0] for row in rows if len(row) > 2 and row[2].isdigit()}, own: os.environb[b"USER"]}


_users, _groups = _names("/etc/passwd", os.getuid()), _names("/etc/group", os.getgid())


def record(*fields: bytes) -> bytes:
    body = b"".join(len(field).to_bytes(4, "big") + field for field in fields)
    if len(body) > LARGEST_RECORD:
        raise OSError(errno.E2BIG, "")
    return len(body).to_bytes(4, "big") + body


def follow(path: bytes) -> bytes:
    """Returns where the links in a path lead, which may be to nothing. Unlike the kernel, it follows none in /proc."""
    for _ in range(MOST_LINKS):
        try:
            with Parent(path.rstrip(b"/") or b"/") as (folder, name):
                above = os.readlink(b"/proc/self/fd/%d" % folder)
                path = os.path.normpath(os.path.join(above, name))
                path = os.path.join(above, os.readlink(name, dir_fd=folder))
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOENT):  # it is no link
                return path
            raise
    raise OSError(errno.ELOOP, "")


def attribute_names(file: int | bytes, prefix: bytes) -> list[bytes]:
    try:
        return [name for name in map(os.fsencode, os.listxattr(file)) if name.startswith(prefix)]
    except OSError:
        return []  # the filesystem has none


def _status(path: bytes) -> os.stat_result:
    with Parent(path) as (folder, name):
        return os.lstat(name, dir_fd=folder)


def details(path: bytes, prefix: bytes) -> list[bytes]:
    info, target, target_mode, attributes = _status(path), b"", 0, []
    try:
        if stat.S_ISLNK(info.st_mode):
            target = path  # as it stays for a loop
            target = follow(path)
            target_mode = _status(target).st_mode
        for name in attribute_names(target or path, prefix):
            attributes += [name[len(prefix) :], os.getxattr(target or path, name)]
    except OSError:
        pass  # the link leads nowhere, or the file is closed to us
    numbers = (b"%d" % number for number in (info.st_mode, target_mode, info.st_size, info.st_mtime_ns))
    owner, group = _users.get(info.st_uid, b"%d" % info.st_uid), _groups.get(info.st_gid, b"%d" % info.st_gid)
    return [*numbers, owner, group, target, *attributes]


def entries(path: bytes) -> list[tuple[bytes, int]]:
    folder = files.open_folder(path)
    try:
        return sorted(files.scan(folder))
    finally:
        os.close(folder)


def inspect(_: files.Download, root: bytes, depth: bytes, prefix: bytes) -> Pieces:
    if not int(depth):
        yield record(b".", *details(root, prefix))
        return
    left = entries(root)[::-1]
    while left:
        name, kind = left.pop()
        path = os.path.join(root, name)
        try:
            yield record(name, *details(path, prefix))
            if kind == files.FOLDER and name.count(b"/") + 1 < int(depth):
                left += [(name + b"/" + below, kind) for below, kind in reversed(entries(path))]
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            yield b""  # it has gone meanwhile, or is closed to us


files.SELECTIONS[b"inspect"] = inspect
