"""The files of a sandbox."""

from __future__ import annotations

import io
import os
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal, overload

from ._execution import File, files_of
from ._request import Data, LocalPath, as_bytes
from ._transport import GloveboxError, Transport, segment, with_query

WORKSPACE, HOME = "/workspace", "/home/sandbox"


@dataclass(frozen=True)
class Entry:
    """What is at a path. `modified_at` is in RFC 3339, and `target` is a link's."""

    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified_at: str
    target: str | None


def _entry(entry: dict[str, Any]) -> Entry:
    return Entry(
        entry["name"], entry["kind"], entry["size"], int(entry["mode"], 8), entry["modified_at"], entry.get("target")
    )


def _split(path: str) -> tuple[str | None, str]:
    """Returns the folder that a path is in, as the server names it, and the path below that."""
    for name, folder in ((None, WORKSPACE), ("home", HOME)):
        if f"{path}/".startswith(f"{folder}/"):
            return name, path[len(folder) + 1 :]
    return None, "" if path == "." else path


def _octal(mode: int | None) -> str | None:
    return None if mode is None else f"{mode:04o}"


class Files:
    """A sandbox's files. A path is relative to /workspace, or starts with /workspace or /home/sandbox."""

    def __init__(self, transport: Transport, route: str) -> None:
        self._transport, self._route = transport, route

    def _at(self, path: str, **query: Any) -> str:
        root, below = _split(path)
        return with_query(f"{self._route}/files/{segment(below.rstrip('/'))}", {"in": root, **query})

    def write(self, path: str, data: Data, *, mode: int | None = None) -> None:
        """Stores text, bytes, or the content of a Path or a binary file, which is streamed."""
        route = self._at(path, mode=_octal(mode))
        if isinstance(data, os.PathLike):
            with open(data, "rb") as file:
                self._transport.call("PUT", route, file)
        else:
            self._transport.call("PUT", route, data if isinstance(data, io.BufferedIOBase) else as_bytes(data))

    @overload
    def read(self, path: str, format: Literal["text"] = "text") -> str: ...
    @overload
    def read(self, path: str, format: Literal["bytes"]) -> bytes: ...
    def read(self, path: str, format: str = "text") -> str | bytes:
        content = self._transport.download(self._at(path))
        return content if format == "bytes" else content.decode()

    def read_range(self, path: str, offset: int, length: int) -> bytes:
        return self._transport.download(self._at(path), {"Range": f"bytes={offset}-{offset + length - 1}"})

    def download(self, path: str, to: IO[bytes]) -> None:
        """Streams a file into a binary file."""
        self._copy(self._at(path), to)

    def list(self) -> Sequence[File]:
        """Lists the regular files anywhere below /workspace."""
        return files_of(self._transport.call("GET", self._route + "/files"))

    def list_folder(self, path: str = ".") -> Sequence[Entry]:
        return [_entry(entry) for entry in self._transport.call("GET", self._at(path, list=True))["entries"]]

    def stat(self, path: str) -> Entry:
        return _entry(self._transport.call("GET", self._at(path, stat=True)))

    def make_folder(self, path: str) -> None:
        self._transport.call("PUT", self._at(path, folder=True), b"")

    def chmod(self, path: str, mode: int) -> None:
        self._transport.call("PATCH", self._at(path), {"mode": _octal(mode)})

    def move(self, path: str, to: str) -> None:
        if _split(path)[0] != _split(to)[0]:
            raise ValueError("a move stays within the workspace or within the home; between them, run `mv`")
        self._transport.call("PATCH", self._at(path), {"path": _split(to)[1]})

    def remove(self, path: str, *, recursive: bool = False) -> None:
        self._transport.call("DELETE", self._at(path, recursive=recursive))

    def write_tree(self, path: str, source: LocalPath | IO[bytes]) -> None:
        """Puts a local folder's content, or a tar archive's, below a folder: with modes, times and links."""
        if not isinstance(source, (str, os.PathLike)):
            self._transport.call("PUT", self._at(path, tar=True), source)
            return
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w") as tar:
                for name in sorted(os.listdir(source)):
                    tar.add(os.path.join(source, name), name)
            archive.seek(0)
            self.write_tree(path, archive)

    def read_tree(self, path: str, to: IO[bytes]) -> None:
        """Streams all below a folder into a binary file, as a tar archive. Its links can lead anywhere."""
        self._copy(self._at(path, tar=True), to)

    def _copy(self, route: str, to: IO[bytes]) -> None:
        with self._transport.open("GET", route, None, {}) as response:
            while chunk := response.read(1 << 16):
                to.write(chunk)
            if response.length:  # reading in pieces does not check the length
                raise GloveboxError("the connection ended before the download did")
