"""Carries files into the sandbox. It opens folders as glovebox_files.py does, and for the same reason."""

from __future__ import annotations

import os
import time

import glovebox_files as files
from glovebox_files import ENTRY_HEADER, FILE, FOLDER, HARD_LINK, LINK, open_folder, set_mode
from glovebox_stream import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
UMASK = os.umask(0)
os.umask(UMASK)


class Upload(Stream):
    """Stores the entries that arrive below a folder, and closes with the first error."""

    def __init__(self, number: int, root: bytes) -> None:
        super().__init__(number)
        self.root = root + b"/"
        self.buffer, self.at = b"", 0
        self.folders: list[tuple[bytes, int, int]] = []
        # The folder of the latest entry stays open, since the next is usually in it too.
        self.folder, self.folder_path = -1, b""
        self.steps = self.store()
        next(self.steps)

    def on_data(self, data: bytes) -> None:
        self.buffer, self.at = self.buffer[self.at :] + data, 0
        self.consumed(len(data))
        try:
            next(self.steps)
        except OSError as error:
            self.close(error)

    def on_finish(self) -> None:
        path = self.root
        try:
            if self.folder < 0:  # an empty tree is still a folder
                self.enter(path)
            # Last, and children first: a folder may be read-only, and filling it changes its time.
            for path, mode, mtime in sorted(self.folders, key=lambda folder: -len(folder[0])):
                self.enter(path)
                if os.fstat(self.folder).st_uid != os.getuid():  # on some engines, /workspace and /tmp are root's
                    continue
                if mtime:
                    os.utime(".", ns=(mtime, mtime), dir_fd=self.folder)
                set_mode(self.folder, b".", mode)
        except OSError as error:
            self.close(OSError(error.errno, "", path))
        self.close()
        self.on_close()

    def on_close(self) -> None:
        self.steps.close()

    on_fork = on_close

    def resolve(self, name: bytes) -> bytes:
        return name if name[:1] == b"/" else self.root + name

    def enter(self, path: bytes) -> None:
        folder = open_folder(path, make=True)
        if self.folder >= 0:
            os.close(self.folder)
        self.folder, self.folder_path = folder, path

    def store(self) -> Generator[None, None, None]:
        """Runs for each of many small files, so it makes few calls."""
        path = b""
        try:
            while True:
                while len(self.buffer) < self.at + ENTRY_HEADER:
                    yield
                head = int.from_bytes(self.buffer[self.at : self.at + ENTRY_HEADER], "big")
                kind, mode, size, name_size = head >> 176, head >> 160 & 0xFFFF, head >> 32 & (1 << 64) - 1, head >> 16 & 0xFFFF
                mtime = (head >> 96 & (1 << 63) - 1) - (head >> 96 & 1 << 63)
                length = ENTRY_HEADER + name_size + (head & 0xFFFF)
                while len(self.buffer) < self.at + length:
                    yield
                texts = self.buffer[self.at + ENTRY_HEADER : self.at + length]
                self.at += length
                path = self.resolve(texts[:name_size])
                if kind == FOLDER:
                    self.enter(path)
                    self.folders.append((path, mode, mtime))
                    continue
                parent, _, name = path.rpartition(b"/")
                if parent != self.folder_path or self.folder < 0:
                    self.enter(parent or b"/")
                if kind != FILE or len(self.buffer) <= self.at + size or not self.create(name, mode, mtime, size):
                    yield from self.replace(kind, name, mode, mtime, size, texts[name_size:])
        except OSError as error:
            raise OSError(error.errno, "", path) from None
        finally:
            if self.folder >= 0 and os.getpid() == 1:  # a forked worker closes this generator too
                os.close(self.folder)

    def create(self, name: bytes, mode: int, mtime: int, size: int) -> bool:
        """Writes a file that has arrived whole straight to its place, unless the name is taken."""
        try:
            fd = os.open(name, NEW_FILE, mode, dir_fd=self.folder)
        except FileExistsError:
            return False
        try:
            end = self.at + size
            while self.at < end:
                self.at += os.write(fd, self.buffer[self.at : end])
            self.at += 1
            if mode & UMASK:
                os.fchmod(fd, mode)
            if mtime:
                os.utime(fd, ns=(mtime, mtime))
        except OSError:
            os.unlink(name, dir_fd=self.folder)
            raise
        finally:
            os.close(fd)
        return True

    def replace(self, kind: int, name: bytes, mode: int, mtime: int, size: int, link: bytes) -> Generator[None, None, None]:
        """Renames the entry once it is whole, so that one that does not fit, or never ends, leaves the old one as it was."""
        folder, part = self.folder, b".part-%d" % time.monotonic_ns()
        try:
            if kind == LINK:
                os.symlink(link, part, dir_fd=folder)
            elif kind == HARD_LINK:
                os.link(self.resolve(link), part, dst_dir_fd=folder, follow_symlinks=False)
            else:
                with open(os.open(part, NEW_FILE, 0o600, dir_fd=folder), "wb", buffering=0) as file:
                    os.fchmod(file.fileno(), mode)
                    while size:
                        while self.at == len(self.buffer):
                            yield
                        written = file.write(self.buffer[self.at : self.at + size])
                        self.at, size = self.at + written, size - written
                while self.at == len(self.buffer):  # the supervisor sends the last byte only if the content was whole
                    yield
                self.at += 1
            if mtime:
                os.utime(part, ns=(mtime, mtime), dir_fd=folder, follow_symlinks=False)
            files.rename_at(folder, part, folder, name)
        finally:
            try:
                if os.getpid() == 1:
                    os.unlink(part, dir_fd=folder)
            except OSError:
                pass  # it was renamed, or never made
