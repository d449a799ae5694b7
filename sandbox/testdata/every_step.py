"""Makes the init send one of everything: both outputs, a connection, a display and a file."""

import _socket
import os
import time

if os.fork() == 0:  # what would run on, if the supervisor believed a lie
    time.sleep(120)
    os._exit(0)

with open("in.txt") as given:
    url = given.read()
os.write(1, b"out\n")
os.write(2, b"err\n")
proxy = _socket.socket()
proxy.connect(("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2])))
proxy.sendall(f"GET {url} HTTP/1.0\r\n\r\n".encode())
proxy.recv(1000)
with open("out.txt", "w") as made:
    made.write("made")
"shown"  # noqa: B018
