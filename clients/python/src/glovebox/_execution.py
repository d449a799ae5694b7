"""What a run gives back. All of it comes from untrusted code."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from ._transport import Transport, file_route


@dataclass(frozen=True)
class Result:
    """A figure, or the value of the last expression. `png` and `jpeg` are in base64."""

    text: str | None = None
    html: str | None = field(default=None, repr=False)
    markdown: str | None = field(default=None, repr=False)
    latex: str | None = field(default=None, repr=False)
    svg: str | None = field(default=None, repr=False)
    png: str | None = field(default=None, repr=False)
    jpeg: str | None = field(default=None, repr=False)


def result_of(bundle: dict[str, str]) -> Result:
    kinds = ("text/plain", "text/html", "text/markdown", "text/latex", "image/svg+xml", "image/png", "image/jpeg")
    return Result(*map(bundle.get, kinds))


@dataclass(frozen=True)
class ExecutionError:
    """Why a run is not ok: an exception, or else a status such as Timeout or OutOfMemory."""

    name: str
    value: str
    traceback: str = ""


@dataclass(frozen=True)
class Logs:
    """What was printed, as lines with their ends."""

    stdout: list[str]
    stderr: list[str]


@dataclass(frozen=True)
class File:
    """A file, by its path below /workspace."""

    path: str
    size: int
    mime: str


def files_of(answer: dict[str, Any]) -> list[File]:
    return [File(file["path"], file["size"], file["mime"]) for file in answer["files"]]


@dataclass(frozen=True)
class HTTPRequest:
    """A request that Glovebox has read. `status` is that of the answer which the code got, and 0 if it got none."""

    method: str
    url: str
    status: int
    decision: Literal["allowed", "denied", "approved", "edited", "refused", "expired"]
    approval: str | None = None


def _error_of(run: dict[str, Any]) -> ExecutionError | None:
    if run["error"]:
        return ExecutionError(run["error"]["type"], run["error"]["message"], run["error"]["traceback"])
    if run["status"] == "ok":
        return None
    reasons = [f"the run's status is {run['status']}, with exit code {run['exit_code']}", *run.get("warnings", ())]
    if run["status"] == "install_failed" and run["install"]:
        reasons.append(run["install"]["log"])
    return ExecutionError(run["status"].title().replace("_", ""), "\n".join(reasons))


class Execution:
    """A run. `error` is None only if it has ended well; `raw` is the server's whole answer."""

    def __init__(self, transport: Transport, run: dict[str, Any]) -> None:
        self._transport = transport
        self.raw = run
        self.id: str = run["id"]
        self.status: str = run["status"]
        self.exit_code: int = run["exit_code"]
        self.stdout: str = run["stdout"]
        self.stderr: str = run["stderr"]
        self.value: Any = run["result"]
        self.results = [result_of(bundle) for bundle in run["displays"]]
        self.error = _error_of(run)
        self.files = files_of(run)
        self.requests = [
            HTTPRequest(it["method"], it["url"], it["status"], it["decision"], it.get("approval"))
            for it in run.get("requests", ())
        ]
        self.warnings: list[str] = run.get("warnings", [])

    @property
    def logs(self) -> Logs:
        return Logs(self.stdout.splitlines(keepends=True), self.stderr.splitlines(keepends=True))

    @property
    def text(self) -> str | None:
        """The text of the last result, which is the last expression's value if it had one."""
        return self.results[-1].text if self.results else None

    def read(self, path: str) -> bytes:
        """Downloads one of `files` from the record, where it outlasts the sandbox."""
        return self._transport.download(file_route(f"/v1/runs/{self.id}", path))

    def __repr__(self) -> str:
        return f"Execution(status={self.status!r}, results={self.results}, logs={self.logs}, error={self.error})"
