"""The client and its kept sandboxes."""

from __future__ import annotations

import base64
import math
import os
import ssl
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any, Literal, Optional, Union, overload
from urllib.parse import quote

from ._execution import Execution, File, Result, files_of, result_of
from ._transport import GloveboxError, Transport, failure, file_route

Data = Union[str, bytes, "os.PathLike[str]", IO[bytes]]
Inputs = Union[Mapping[str, Data], Iterable[Union[str, "os.PathLike[str]"]]]
Language = Literal["python", "node", "sh"]
OnText = Optional[Callable[[str], object]]
OnResult = Optional[Callable[[Result], object]]


class Glovebox:
    """A server. The URL and the token default to GLOVEBOX_URL and GLOVEBOX_TOKEN."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        request_timeout: float | None = 900,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        url = url or os.environ.get("GLOVEBOX_URL") or "http://127.0.0.1:8750"
        token = (token or os.environ.get("GLOVEBOX_TOKEN", "")).strip()
        if not token:
            raise ValueError("pass a token or set GLOVEBOX_TOKEN; `glovebox token create NAME --role run` makes one")
        self._transport = Transport(url.strip(), token, request_timeout, ssl_context)

    def run_code(
        self,
        code: str,
        *,
        language: Language = "python",
        params: Mapping[str, Any] | None = None,
        files: Inputs = (),
        timeout: float | None = None,
        limits: Mapping[str, float] | None = None,
        requirements: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        allow: Sequence[str] | None = None,
        profile: str | None = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        on_result: OnResult = None,
    ) -> Execution:
        """Runs code in a throwaway sandbox. Whatever the code does is data, and raises nothing."""
        body = _body(files, limits, timeout, requirements=requirements, env=env, allow=allow, profile=profile)
        body.update(code=code, language=language, params=params)
        return _run(self._transport, "/v1/runs", body, on_stdout, on_stderr, on_result)

    def sandbox(
        self,
        *,
        files: Inputs = (),
        limits: Mapping[str, float] | None = None,
        requirements: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        allow: Sequence[str] | None = None,
        profile: str | None = None,
    ) -> Sandbox:
        """Creates a sandbox whose variables and files last between calls. Use it in a `with`."""
        body = _body(files, limits, None, requirements=requirements, env=env, allow=allow, profile=profile)
        return self.connect(self._transport.call("POST", "/v1/sandboxes", body)["id"])

    def connect(self, id: str) -> Sandbox:
        """Returns a kept sandbox that this token created earlier."""
        return Sandbox(self._transport, id)

    def wait(self, id: str, timeout: float | None = None) -> Execution:
        """Returns a run once it has ended, or as it is after `timeout` seconds."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            seconds = math.ceil(min(30, max(0, deadline - time.monotonic())))
            run = self._transport.call("GET", f"/v1/runs/{quote(id, safe='')}?wait={seconds}")
            if run["status"] not in ("pending", "queued", "running") or time.monotonic() >= deadline:
                return Execution(self._transport, run)


class Sandbox:
    """A kept sandbox. It takes one call at a time."""

    def __init__(self, transport: Transport, id: str) -> None:
        self.id = id
        self._transport, self._route = transport, f"/v1/sandboxes/{quote(id, safe='')}"
        self.files = Files(transport, self._route)

    def run_code(
        self,
        code: str,
        *,
        language: Language = "python",
        params: Mapping[str, Any] | None = None,
        files: Inputs = (),
        timeout: float | None = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        on_result: OnResult = None,
    ) -> Execution:
        """Runs code beside what earlier calls left. Code past its time is interrupted."""
        body = _body(files, None, timeout, code=code, language=language, params=params)
        return _run(self._transport, self._route + "/runs", body, on_stdout, on_stderr, on_result)

    def kill(self) -> None:
        """Deletes the sandbox, if it has not ended already."""
        self._transport.call("DELETE", self._route)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.kill()
        except GloveboxError:
            if kind is None:  # or it would hide the exception that is on its way out
                raise


class Files:
    """The files in a kept sandbox's /workspace."""

    def __init__(self, transport: Transport, route: str) -> None:
        self._transport, self._route = transport, route

    def write(self, path: str, data: Data) -> None:
        """Stores text, bytes, or the content of a Path or a binary file."""
        self._transport.call("PUT", file_route(self._route, path), _bytes(data))

    @overload
    def read(self, path: str, format: Literal["text"] = "text") -> str: ...
    @overload
    def read(self, path: str, format: Literal["bytes"]) -> bytes: ...
    def read(self, path: str, format: str = "text") -> str | bytes:
        content = self._transport.download(file_route(self._route, path))
        return content if format == "bytes" else content.decode()

    def list(self) -> Sequence[File]:
        return files_of(self._transport.call("GET", self._route + "/files"))


def _bytes(data: Data) -> bytes:
    if isinstance(data, os.PathLike):
        return Path(data).read_bytes()
    content = data if isinstance(data, (str, bytes, bytearray, memoryview)) else data.read()
    return content.encode() if isinstance(content, str) else bytes(content)


def _body(files: Inputs, limits: Mapping[str, float] | None, timeout: float | None, **fields: Any) -> dict[str, Any]:
    if isinstance(files, (str, os.PathLike)):
        raise TypeError("files is a list of paths, or a mapping from names to data")
    named = files.items() if isinstance(files, Mapping) else [(Path(path).name, Path(path)) for path in files]
    fields["files"] = [{"path": name, "content_base64": base64.b64encode(_bytes(it)).decode()} for name, it in named]
    fields["limits"] = dict(limits or {})
    if timeout is not None:
        fields["limits"]["timeout_ms"] = math.ceil(timeout * 1000)
    return fields


def _run(
    transport: Transport, route: str, body: dict[str, Any], on_stdout: OnText, on_stderr: OnText, on_result: OnResult
) -> Execution:
    if not (on_stdout or on_stderr or on_result):
        return Execution(transport, transport.call("POST", route, body))
    with closing(transport.events(route, body)) as events:  # closing the connection cancels the run
        for name, data in events:
            if name == "stdout" and on_stdout:
                on_stdout(data["text"])
            elif name == "stderr" and on_stderr:
                on_stderr(data["text"])
            elif name == "display" and on_result:
                on_result(result_of(data))
            elif name == "result":
                return Execution(transport, data)
            elif name == "error":
                raise failure(data["status"], data)
    raise GloveboxError("the connection ended before the run's result")
