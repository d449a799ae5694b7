"""HTTP and server-sent events, with every failure as a GloveboxError."""

from __future__ import annotations

import http.client
import json
import ssl
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

# Is shown each connection once it stands, so that an asynchronous call can close it when it is canceled.
on_connect: ContextVar[Callable[[http.client.HTTPConnection], None]] = ContextVar("on_connect", default=lambda _: None)

# A server writes to a stream of events at least every 15 seconds, so a shorter silence says nothing about it.
SHORTEST_STREAM_TIMEOUT = 45


class GloveboxError(Exception):
    """The service failed or refused. `status` is the HTTP status, if there was an answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class SandboxBusyError(GloveboxError):
    """The sandbox cannot take this call as it is: it runs other code or is paused, or the command has ended."""


class SandboxGoneError(GloveboxError):
    """The kept sandbox has ended, and its variables and files with it."""


class QuotaError(GloveboxError):
    """A disk quota is full. Files can still be read and removed."""


class GloveboxWarning(UserWarning):
    """Something to know of a call that worked, such as that its sandbox was started again."""


def warn_of(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, GloveboxWarning, stacklevel=2)


def failure(status: int, problem: Any) -> GloveboxError:
    detail = problem.get("detail") if isinstance(problem, dict) else None
    kind = {409: SandboxBusyError, 410: SandboxGoneError, 507: QuotaError}.get(status, GloveboxError)
    return kind(detail or f"the server answered with status {status}", status)


def segment(text: str) -> str:
    """Escapes a name whole, so that nothing in it, such as "..", can make it another route."""
    return quote(text, safe="")


def file_route(owner: str, path: str) -> str:
    return f"{owner}/files/{segment(path.removeprefix('/workspace/'))}"


def with_query(route: str, query: Mapping[str, Any]) -> str:
    """Leaves out what is None or False."""
    given = {name: "true" if value is True else value for name, value in query.items() if value not in (None, False)}
    return f"{route}?{urlencode(given, doseq=True)}" if given else route


class Transport:
    def __init__(self, url: str, token: str, timeout: float | None, context: ssl.SSLContext | None) -> None:
        self.url, self.token, self.timeout, self.context = urlsplit(url), token, timeout, context
        if self.url.scheme not in ("http", "https") or not self.url.hostname:
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:8750")

    @contextmanager
    def exchange(
        self, method: str, route: str, body: Any, headers: Mapping[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        """Gives the answer whatever its status. The body is a dict for JSON, bytes, or a binary file to stream."""
        headers = {**headers, "Authorization": f"Bearer {self.token}"}
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body, allow_nan=False).encode(), "application/json"
        connection = http.client.HTTPConnection(self.url.netloc, timeout=self.timeout, blocksize=1 << 16)
        if self.url.scheme == "https":
            connection = http.client.HTTPSConnection(
                self.url.netloc, timeout=self.timeout, context=self.context, blocksize=1 << 16
            )
        try:
            with closing(connection):
                connection.connect()
                on_connect.get()(connection)
                # A server that refuses an upload stops reading it, and has already said why.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(method, self.url.path.rstrip("/") + route, body, headers)
                sock = connection.sock  # which the connection may hand over to the response
                with connection.getresponse() as response:
                    if self.timeout and response.getheader("Content-Type") == "text/event-stream":
                        sock.settimeout(max(self.timeout, SHORTEST_STREAM_TIMEOUT))
                    yield response
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise GloveboxError(f"no usable answer from Glovebox at {self.url.geturl()}: {error}") from error

    @contextmanager
    def open(
        self, method: str, route: str, body: Any, headers: Mapping[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        """Is `exchange` for one of Glovebox's own routes, where only a success is an answer."""
        with self.exchange(method, route, body, headers) as response:
            warn_of(response.headers.get_all("Glovebox-Warning", ()))
            if response.status >= 300:
                is_problem = "json" in response.getheader("Content-Type", "")
                raise failure(response.status, json.load(response) if is_problem else None)
            yield response

    def call(self, method: str, route: str, body: Any = None) -> Any:
        with self.open(method, route, body, {"Accept": "application/json"}) as response:
            return json.loads(response.read() or "null")

    def download(self, route: str, headers: Mapping[str, str] | None = None) -> bytes:
        with self.open("GET", route, None, headers or {}) as response:
            return response.read()

    def events(self, route: str, body: object) -> Generator[tuple[str, Any], None, None]:
        with self.open("POST", route, body, {"Accept": "text/event-stream"}) as response:
            name = ""
            for line in response:
                if line.startswith(b"event:"):
                    name = line[6:].strip().decode()
                elif line.startswith(b"data:"):
                    yield name, json.loads(line[5:])
