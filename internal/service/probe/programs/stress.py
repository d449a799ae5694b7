"""Pushes a little past one limit. Every loop is bounded by what the host asked for."""

import _thread
import errno
import os
import signal
import time
from typing import Any


def memory(size: int) -> dict[str, Any]:
    held = [b"x" * (1 << 20) for _ in range(size >> 20)]
    return {"Count": len(held) << 20}


def processes(most: int) -> dict[str, Any]:
    # Threads count against the same limit, cost less, and cannot outlive the program.
    gate = _thread.allocate_lock()
    gate.acquire()
    _thread.stack_size(1 << 17)  # the least that arm64 takes
    passed: list[None] = []

    def wait() -> None:
        with gate:
            passed.append(None)

    count, error = 0, ""
    try:
        while count < most:
            _thread.start_new_thread(wait, ())
            count += 1
    except RuntimeError as refusal:
        error = str(refusal)
    gate.release()
    while len(passed) < count or _thread._count():  # Python can crash if it exits under a thread that has yet to begin
        time.sleep(0.01)
    return {"Count": count, "Error": error}


def scratch(size: int) -> dict[str, Any]:
    import tempfile

    count, error = 0, ""
    with tempfile.TemporaryFile(dir="/tmp", buffering=0) as file:
        try:
            while count < size:
                count += file.write(b"x" * (1 << 18))
        except OSError as refusal:
            error = errno.errorcode[refusal.errno or 0]
        room_elsewhere = os.statvfs(".").f_bavail > os.statvfs("/tmp").f_bavail
    return {"Count": count, "Error": error, "RoomElsewhere": room_elsewhere}


def cpu(workers: int) -> dict[str, Any]:
    """Counts the thousandths of a CPU that spinning processes get: the time between clock readings that were not interrupted."""
    answers, answer = os.pipe()
    span = 0.8
    end = time.monotonic() + span
    for _ in range(workers):
        if os.fork() == 0:
            ran, last = 0.0, time.monotonic()
            while last < end:
                now = time.monotonic()
                ran, last = ran + (now - last) * (now - last < 0.001), now
            os.write(answer, b"%f " % ran)
            os._exit(0)
    for _ in range(workers):
        os.wait()
    return {"Count": int(1000 * sum(map(float, os.read(answers, 65536).split())) / span)}


def timeout(milliseconds: int) -> dict[str, Any]:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        signal.signal(number, signal.SIG_IGN)
    time.sleep(milliseconds / 1000)
    return {"Count": milliseconds}


def output(size: int) -> dict[str, Any]:
    print("x" * size)
    return {"Count": size}


def leftovers(paths: list[str]) -> dict[str, Any]:
    found = [path for path in map(os.path.expanduser, paths) if os.path.exists(path)]
    for path in found:
        os.unlink(path)
    return {"Count": len(found)}


def observe(order: dict[str, Any]) -> dict[str, Any]:
    return dict(globals()[order["Step"]](order["Amount"]))
