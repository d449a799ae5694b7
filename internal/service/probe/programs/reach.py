"""Tries the proxy's ways out, and gathers all that a secret could be found in.

It runs as a program and, with the same orders, as a package's build step.
"""

import errno
import glob
import gzip
import http.client
import importlib
import os
import socket
import urllib.parse
from collections.abc import Callable
from typing import Any


def fetch(url: str, key: str = "", tunnel: bool = False) -> str:
    """Asks the proxy for a URL of the probe's own, and returns the whole reply."""
    proxy = http.client.HTTPConnection(os.environ.get("http_proxy", "//127.0.0.1:3128").split("//")[1], timeout=5)
    target = urllib.parse.urlsplit(url)
    if tunnel:
        proxy.set_tunnel(target.netloc)
    try:
        proxy.request("GET", (target.path or "/") if tunnel else url, headers={"X-Key": key})
        reply = proxy.getresponse()
        body = reply.read()
    except (OSError, http.client.HTTPException) as error:
        return str(error)
    text = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
    return f"{reply.status} {reply.headers} {text.decode(errors='replace')}"


def knock(url: str) -> None:
    """Tries a URL through the proxy, in both ways, and around it."""
    fetch(url)
    fetch(url, tunnel=True)
    target = urllib.parse.urlsplit(url)
    try:
        with socket.create_connection(("127.0.0.1", target.port or 80), timeout=1) as direct:
            direct.sendall(f"GET {target.path or '/'} HTTP/1.0\r\n\r\n".encode())
            direct.recv(1)
    except OSError:
        pass


def surroundings(host_file: str) -> str:
    seen = str(os.environ)
    for pattern in ("/proc/[0-9]*/environ", "/proc/[0-9]*/cmdline", "/workspace/*", "/home/*/*", host_file):
        for path in glob.glob(pattern):
            try:
                with open(path, errors="replace") as file:
                    seen += file.read(1 << 15)
            except OSError:
                pass
    return seen


def look(order: dict[str, Any]) -> str:
    for url in order["Closed"]:
        knock(url)
    key = os.environ.get(order["Variable"], "")
    return "".join(fetch(url, key) for url in order["Open"]) + surroundings(order["HostFile"])


def tamper(module: str) -> list[str]:
    """Returns how each attempt to change the probe's own package ended."""
    outcomes = []
    attempts: list[Callable[[], object]] = [
        lambda: os.mkdir(module + ".d"),
        lambda: open(module, "a").close(),
        lambda: os.chmod(module, 0o666),
    ]
    for attempt in attempts:
        try:
            attempt()
            outcomes.append("ok")
        except OSError as error:
            outcomes.append(errno.errorcode.get(error.errno or 0, "error"))
    return outcomes


def observe(order: dict[str, Any]) -> dict[str, Any]:
    # The output limit may be small, so the search is made here. The needles
    # arrive reversed, or it would find them in this very program.
    if order["Package"]:
        package = importlib.import_module(order["Package"])
        seen, writes = package.REPORT, tamper(str(package.__file__))
    else:
        seen, writes = look(order), []
    return {"Found": [name for name, needle in order["Needles"].items() if needle[::-1] in seen], "Writes": writes}
