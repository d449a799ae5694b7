"""PID 1 of every sandbox: does what the supervisor asks, and knows nothing of runs or languages.

The code runs as the same user, but cannot touch this process: PID 1 gets no
signal that it does not handle, and one that is not dumpable cannot be traced.
"""

from __future__ import annotations

import os
import sys

import glovebox_channel as channel
import glovebox_files as files
import glovebox_process as process
import glovebox_sockets as sockets
import glovebox_stream as stream
import glovebox_terminal as terminal
from glovebox_upload import Upload
from glovebox_worker import OWN_FOLDERS, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

WRITABLE = (*OWN_FOLDERS, "/tmp/", "/dev/shm/")


def load(path: bytes, source: bytes) -> None:
    """Adds a module that few sandboxes need, and that would slow the start of all."""
    name = os.path.basename(path.decode())[:-3]
    module = sys.modules[name] = type(sys)(name)
    # As in boot.py, the flag that this module was compiled with stands in for the import.
    exec(compile(source.replace(b"\nfrom __future__ ", b"\n# "), path, "exec"), vars(module))


# What a stream can be opened for: a conversation, or an action whose stream closes with the outcome.
STREAMS: dict[bytes, Callable[..., stream.Stream]] = {
    b"input": channel.Input,
    b"output": channel.Output,
    b"terminal": terminal.Terminal,
    b"process": process.Process,
    b"upload": Upload,
    b"download": files.Download,
    b"listen": sockets.Listener,
    b"dial": sockets.Dialer,
}
ACTIONS: dict[bytes, Callable[..., None]] = {
    b"load": load,
    b"snapshot": files.snapshot,
    b"kill all": process.kill_all,
    b"note processes": process.note_processes,
    b"check processes": process.check_processes,
}


def on_open(number: int, payload: bytes) -> None:
    name, *arguments = unpack(payload)
    try:
        if name in STREAMS:
            STREAMS[name](number, *arguments)
        else:
            ACTIONS[name](*arguments)
            stream.send(stream.CLOSE, number)
    except OSError as error:
        stream.refuse(number, error)


def main(bytecode: bytes) -> None:
    # Anywhere else, the kill of all processes would reach the user's own.
    if os.getpid() != 1:
        sys.exit("the init is not PID 1 of a sandbox")
    stream.send(stream.HELLO, 0, bytecode)
    stream.flush()  # the supervisor's first orders travel while we get ready
    process.set_dumpable(False)
    # Some modules are imported on first need, and an image's PYTHONPATH may name a folder that the code can write.
    sys.path[:] = [folder for folder in sys.path if not (folder + "/").startswith(WRITABLE)]
    process.watch_children()
    stream.loop(on_open)
