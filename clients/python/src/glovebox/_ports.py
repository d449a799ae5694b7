"""The servers inside a sandbox."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from email.message import Message

from ._request import milliseconds
from ._transport import Transport


@dataclass(frozen=True)
class Response:
    """The answer of a server in the sandbox, or Glovebox's own, such as a 502 for a closed port."""

    status: int
    headers: Message
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


class Ports:
    """A sandbox's ports."""

    def __init__(self, transport: Transport, route: str) -> None:
        self._transport, self._route = transport, route

    def _at(self, port: int, path: str) -> str:
        return f"{self._route}/ports/{port:d}/{path.removeprefix('/')}"

    def request(
        self,
        port: int,
        path: str = "/",
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Response:
        """Sends one HTTP request. The path may have a query, and must be escaped already."""
        with self._transport.exchange(method, self._at(port, path), body, headers or {}) as response:
            return Response(response.status, response.headers, response.read())

    def url(self, port: int, path: str = "/") -> str:
        """Returns the address for any HTTP or WebSocket client, which must send the token as a bearer."""
        return self._transport.url.geturl().rstrip("/") + self._at(port, path)

    def preview(self, port: int, *, ttl: float | None = None) -> str:
        """Returns a link that opens the port in a browser, and expires after `ttl` seconds."""
        body = {"port": port, **({} if ttl is None else {"ttl_ms": milliseconds(ttl)})}
        return str(self._transport.call("POST", self._route + "/previews", body)["url"])
