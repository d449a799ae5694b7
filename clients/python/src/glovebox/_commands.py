"""Commands in a sandbox."""

from __future__ import annotations

import base64
import math
import signal as signals
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._execution import Execution
from ._request import OnText, limits_of, run
from ._transport import Transport, segment, warn_of, with_query

LONGEST_POLL = 30


@dataclass(frozen=True)
class Chunk:
    """A piece of a command's output."""

    stream: Literal["stdout", "stderr"]
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass(frozen=True)
class Output:
    """What a command has printed from `offset` on. If that is past the offset asked for, older output was dropped."""

    chunks: Sequence[Chunk]
    offset: int
    next_offset: int
    done: bool

    @property
    def text(self) -> str:
        return "".join(chunk.text for chunk in self.chunks)


@dataclass(frozen=True)
class CommandInfo:
    """A command in a list."""

    id: str
    status: str
    exit_code: int
    argv: Sequence[str]
    background: bool


def _chunk(chunk: dict[str, Any]) -> Chunk:
    return Chunk(chunk["stream"], base64.b64decode(chunk["base64"]) if "base64" in chunk else chunk["text"].encode())


class Command:
    """A command that goes on between calls."""

    def __init__(self, transport: Transport, commands: str, id: str) -> None:
        self.id = id
        self._transport, self._route = transport, f"{commands}/{segment(id)}"

    def output(self, offset: int = 0, *, wait: float = 0) -> Output:
        """Returns the output from an offset on. If there is none yet, it waits up to `wait` seconds for some."""
        found = self._transport.call(
            "GET", with_query(self._route + "/output", {"offset": offset, "wait": math.ceil(wait)})
        )
        return Output(
            [_chunk(chunk) for chunk in found["chunks"]], found["offset"], found["next_offset"], found["done"]
        )

    def follow(self, offset: int = 0) -> Iterator[Chunk]:
        """Yields the output as it comes, until the command has ended. Leaving early does not end the command."""
        while True:
            found = self.output(offset, wait=LONGEST_POLL)
            yield from found.chunks
            if found.done:
                return
            offset = found.next_offset

    def wait(self, timeout: float | None = None) -> Execution:
        """Returns the command's run once it has ended, or as it is after `timeout` seconds."""
        return wait_for_run(self._transport, self.id, timeout)

    def send(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Writes to the command's input, and with `close` ends that."""
        content = data.encode() if isinstance(data, str) else data
        self._transport.call("POST", with_query(self._route + "/input", {"close": close}), content)

    def signal(self, signal: str | int) -> None:
        """Takes a name such as "SIGTERM", a member of `signal.Signals`, or Linux's number."""
        self._transport.call(
            "POST", self._route + "/signal", {"signal": signal.name if isinstance(signal, signals.Signals) else signal}
        )

    def kill(self) -> Execution:
        """Ends the command and all that it has started, if it has not ended already."""
        self._transport.call("POST", f"/v1/runs/{segment(self.id)}/cancel")
        return self.wait()

    def resize(self, rows: int, columns: int) -> None:
        self._transport.call("POST", self._route + "/resize", {"rows": rows, "columns": columns})


class Commands:
    """A sandbox's commands. A string is for bash, and a list is a program and its arguments."""

    def __init__(self, transport: Transport, route: str, may_ask: Callable[[], bool]) -> None:
        self._transport, self._route, self._may_ask = transport, route + "/commands", may_ask

    def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        terminal: tuple[int, int] | None = None,
        timeout: float | None = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
    ) -> Execution:
        """Runs a command to its end. Whatever it does is data, and raises nothing. `terminal` is rows and columns."""
        return run(
            self._transport,
            self._route,
            _body(command, terminal, timeout, cwd=cwd, env=env, stdin=stdin),
            self._may_ask,
            on_stdout,
            on_stderr,
            None,
        )

    def start(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        terminal: tuple[int, int] | None = None,
        timeout: float | None = None,
    ) -> Command:
        """Starts a command in the background. Without `stdin`, its input stays open."""
        body = _body(command, terminal, timeout, cwd=cwd, env=env, stdin=stdin, background=True)
        started = self._transport.call("POST", self._route, body)
        warn_of(started.get("warnings", ()))
        return self.get(started["id"])

    def get(self, id: str) -> Command:
        """Returns a command that was started earlier, by any client."""
        return Command(self._transport, self._route, id)

    def list(self) -> Sequence[CommandInfo]:
        """Lists the commands, newest first."""
        found = self._transport.call("GET", self._route)["commands"]
        return [
            CommandInfo(it["id"], it["status"], it["exit_code"], it["argv"], it.get("background", False))
            for it in found
        ]


def _body(
    command: str | Sequence[str], terminal: tuple[int, int] | None, timeout: float | None, **fields: Any
) -> dict[str, Any]:
    fields.update(
        {"command": command} if isinstance(command, str) else {"argv": list(command)}, limits=limits_of(None, timeout)
    )
    if terminal:
        fields["terminal"] = {"rows": terminal[0], "columns": terminal[1]}
    return {name: value for name, value in fields.items() if value is not None}


def wait_for_run(transport: Transport, id: str, timeout: float | None) -> Execution:
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        seconds = math.ceil(min(LONGEST_POLL, max(0, deadline - time.monotonic())))
        found = transport.call("GET", f"/v1/runs/{segment(id)}?wait={seconds}")
        if found["status"] not in ("pending", "queued", "running") or time.monotonic() >= deadline:
            return Execution(transport, found)
