"""What the requests of runs, sandboxes and commands share."""

from __future__ import annotations

import base64
import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import IO, Any, Literal, Optional, Union

from ._execution import Execution, Result, result_of
from ._transport import GloveboxError, Transport, failure

LocalPath = Union[str, "os.PathLike[str]"]
Data = Union[str, bytes, "os.PathLike[str]", IO[bytes]]
Inputs = Union[Mapping[str, Data], Iterable[LocalPath]]
Language = Literal["python", "node", "typescript", "bash", "sh"]
OnText = Optional[Callable[[str], object]]
OnResult = Optional[Callable[[Result], object]]


def milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)


def as_bytes(data: Data) -> bytes:
    if isinstance(data, os.PathLike):
        return Path(data).read_bytes()
    content = data if isinstance(data, (str, bytes, bytearray, memoryview)) else data.read()
    return content.encode() if isinstance(content, str) else bytes(content)


def limits_of(limits: Mapping[str, float] | None, timeout: float | None) -> dict[str, float]:
    return {**(limits or {}), **({} if timeout is None else {"timeout_ms": milliseconds(timeout)})}


def body_of(files: Inputs, limits: Mapping[str, float] | None, timeout: float | None, **fields: Any) -> dict[str, Any]:
    if isinstance(files, (str, os.PathLike)):
        raise TypeError("files is a list of paths, or a mapping from names to data")
    named = files.items() if isinstance(files, Mapping) else [(Path(path).name, Path(path)) for path in files]
    fields["files"] = [{"path": name, "content_base64": base64.b64encode(as_bytes(it)).decode()} for name, it in named]
    fields["limits"] = limits_of(limits, timeout)
    return fields


class Recent:
    """The answer of a route that seldom changes, read at most once a minute."""

    def __init__(self, transport: Transport, route: str) -> None:
        self._transport, self._route, self._read_at = transport, route, -math.inf
        self._answer: dict[str, Any] = {}

    def get(self) -> dict[str, Any]:
        if time.monotonic() - self._read_at > 60:
            try:
                self._answer = self._transport.call("GET", self._route)
                self._read_at = time.monotonic()
            except GloveboxError as error:
                if error.status is None:  # after a refusal, the call that follows gives the better error
                    raise
        return self._answer


def run(
    transport: Transport,
    route: str,
    body: dict[str, Any],
    may_ask: Callable[[], bool],
    on_stdout: OnText,
    on_stderr: OnText,
    on_result: OnResult,
) -> Execution:
    # While a request waits for a person, a plain answer is as silent as a server that has gone, and events are not.
    # They carry all the output, uncut, so they are not used without need.
    if not (on_stdout or on_stderr or on_result or may_ask()):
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
