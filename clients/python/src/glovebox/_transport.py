"""HTTP and server-sent events, with every failure as a GloveboxError."""

from __future__ import annotations

import http.client
import json
import ssl
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlsplit


class GloveboxError(Exception):
    """The service failed or refused. `status` is the HTTP status, if there was an answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class SandboxBusyError(GloveboxError):
    """The kept sandbox is serving another call."""


class SandboxGoneError(GloveboxError):
    """The kept sandbox has ended, and its variables and files with it."""


def failure(status: int, problem: Any) -> GloveboxError:
    detail = problem.get("detail") if isinstance(problem, dict) else None
    kind = {409: SandboxBusyError, 410: SandboxGoneError}.get(status, GloveboxError)
    return kind(detail or f"the server answered with status {status}", status)


def file_route(owner: str, path: str) -> str:
    # Escaped whole, so that nothing in a name, such as "..", can make it another route.
    return f"{owner}/files/{quote(path.removeprefix('/workspace/'), safe='')}"


class Transport:
    def __init__(self, url: str, token: str, timeout: float | None, context: ssl.SSLContext | None) -> None:
        self.url, self.token, self.timeout, self.context = urlsplit(url), token, timeout, context
        if self.url.scheme not in ("http", "https") or not self.url.hostname:
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:8750")

    @contextmanager
    def _open(self, method: str, route: str, body: object, accept: str) -> Iterator[http.client.HTTPResponse]:
        headers = {"Authorization": f"Bearer {self.token}", "Accept": accept}
        if body is not None and not isinstance(body, bytes):
            body, headers["Content-Type"] = json.dumps(body, allow_nan=False).encode(), "application/json"
        connection = http.client.HTTPConnection(self.url.netloc, timeout=self.timeout)
        if self.url.scheme == "https":
            connection = http.client.HTTPSConnection(self.url.netloc, timeout=self.timeout, context=self.context)
        try:
            with closing(connection):
                # A server that refuses an upload stops reading it, and has already said why.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(method, self.url.path.rstrip("/") + route, body, headers)
                with connection.getresponse() as response:
                    if response.status >= 300:
                        is_problem = "json" in response.getheader("Content-Type", "")
                        raise failure(response.status, json.load(response) if is_problem else None)
                    yield response
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise GloveboxError(f"no usable answer from Glovebox at {self.url.geturl()}: {error}") from error

    def call(self, method: str, route: str, body: object = None) -> Any:
        with self._open(method, route, body, "application/json") as response:
            return None if response.status == 204 else json.load(response)

    def download(self, route: str) -> bytes:
        with self._open("GET", route, None, "*/*") as response:
            return response.read()

    def events(self, route: str, body: object) -> Generator[tuple[str, Any], None, None]:
        with self._open("POST", route, body, "text/event-stream") as response:
            name = ""
            for line in response:
                if line.startswith(b"event:"):
                    name = line[6:].strip().decode()
                elif line.startswith(b"data:"):
                    yield name, json.loads(line[5:])
