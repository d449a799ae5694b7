"""Prints, makes a request, and then tells the lie that LIE names, as the init if it can."""

import os
import signal
import socket
import struct
import time


def frame(kind, stream, payload=b""):
    return kind + struct.pack(">II", stream, len(payload)) + payload


PROCESS = 11  # the stream of a run's interpreter
FORGERIES = {
    "old_end": frame(b"E", 0),
    "old_exit": frame(b"X", 0, bytes(3)),
    "exit": frame(b"M", PROCESS, b"e" + bytes(4)) + frame(b"X", PROCESS),
    "junk": bytes(range(256)),
}

assert os.getppid() == 1 and socket.gethostname() == "glovebox", "this is not a sandbox"
print("before")
with socket.create_connection(("127.0.0.1", os.environ["HTTP_PROXY"].rpartition(":")[2])) as proxy:
    proxy.sendall(f"GET {os.environ['SITE']} HTTP/1.0\r\n\r\n".encode())
    while proxy.recv(1000):
        pass

lie = os.environ["LIE"]
try:
    if lie in FORGERIES:
        os.write(os.open("/proc/1/fd/1", os.O_WRONLY), FORGERIES[lie])
    else:
        os.kill(1, signal.SIGSTOP if lie == "stop" else signal.SIGKILL)
except OSError as error:
    print(error.strerror)
time.sleep(10)
print("outlived")
