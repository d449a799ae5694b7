"""Looks around a folder of the probe's own, which the sandbox is shown read-only or copy-on-write."""

import contextlib
import os
import socket
from typing import Any


def observe(order: dict[str, Any]) -> dict[str, Any]:
    os.chdir(order["Folder"])
    read, written = {}, []
    for name in order["Read"]:
        with contextlib.suppress(OSError), open(name) as file:
            read[name] = file.read(100)
    for name in order["Write"]:
        with contextlib.suppress(OSError), open(name, "x"):
            written.append(name)
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as host:
        host.connect("socket")
        host.sendall(b"inside")
    return {"Read": read, "Written": written}
