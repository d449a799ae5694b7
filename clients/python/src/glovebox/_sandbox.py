"""A sandbox that lasts from call to call."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ._commands import Commands
from ._execution import Execution
from ._files import Files
from ._ports import Ports
from ._request import Inputs, Language, OnResult, OnText, Recent, body_of, milliseconds, run
from ._transport import GloveboxError, Transport, segment


@dataclass(frozen=True)
class SandboxInfo:
    """A sandbox as it was when asked. `raw` is the server's whole answer."""

    id: str
    status: Literal["open", "ended"]
    state: Literal["running", "paused", "stopped"]
    persistent: bool
    profile: str
    metadata: Mapping[str, str]
    expires_at: str
    raw: Mapping[str, Any] = field(repr=False)


def info_of(it: dict[str, Any]) -> SandboxInfo:
    return SandboxInfo(
        it["id"],
        it["status"],
        it["state"],
        it.get("persistent", False),
        it["profile"],
        it.get("metadata", {}),
        it["expires_at"],
        it,
    )


@dataclass(frozen=True)
class Snapshot:
    """The files that a sandbox had, from which new ones can start."""

    id: str
    sandbox: str
    size: int
    created_at: str


def snapshot_of(it: dict[str, Any]) -> Snapshot:
    return Snapshot(it["id"], it["sandbox"], it["size"], it["created_at"])


class Sandbox:
    """A sandbox. It runs one piece of code at a time, and any number of commands beside that."""

    def __init__(self, transport: Transport, id: str) -> None:
        self.id = id
        self._transport, self._route = transport, f"/v1/sandboxes/{segment(id)}"
        self.files = Files(transport, self._route)
        self.commands = Commands(transport, self._route, self._asks)
        self.ports = Ports(transport, self._route)
        self._record = Recent(transport, self._route)

    def _asks(self) -> bool:
        return bool(self._record.get().get("policy", {}).get("ask"))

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
        body = body_of(files, None, timeout, code=code, language=language, params=params)
        return run(self._transport, self._route + "/runs", body, self._asks, on_stdout, on_stderr, on_result)

    def info(self) -> SandboxInfo:
        return info_of(self._transport.call("GET", self._route))

    def pause(self) -> SandboxInfo:
        """Freezes the sandbox, with its processes and variables, until `resume`."""
        return info_of(self._transport.call("POST", self._route + "/pause"))

    def resume(self) -> SandboxInfo:
        return info_of(self._transport.call("POST", self._route + "/resume"))

    def extend(self, ttl: float) -> SandboxInfo:
        """Keeps the sandbox for at least `ttl` seconds from now, used or not."""
        return info_of(self._transport.call("POST", self._route + "/extend", {"ttl_ms": milliseconds(ttl)}))

    def snapshot(self) -> Snapshot:
        """Keeps a copy of the workspace and the home."""
        return snapshot_of(self._transport.call("POST", self._route + "/snapshots"))

    def kill(self) -> None:
        """Deletes the sandbox and its files, if it has not ended already."""
        self._transport.call("DELETE", self._route)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.kill()
        except GloveboxError:
            if kind is None:  # or it would hide the exception that is on its way out
                raise
