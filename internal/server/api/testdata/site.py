"""A server for the tests of ports. It says what it was sent, and answers as it is told."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def log_message(self, *args):
        pass

    def answer(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            return self.echo_messages(key)
        if self.path == "/lines":
            return self.echo_chunks()
        if self.path == "/not-http":
            self.close_connection = True
            return self.wfile.write(b"SSH-2.0\r\n\r\n")
        size = len(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        target = self.requestline.split()[1]
        body = json.dumps({"method": self.command, "target": target, "size": size, "headers": dict(self.headers)})
        told = "".join(line + "\r\n" for line in self.headers.get_all("Answer-With", []))
        self.wfile.write(f"HTTP/1.1 103 Early Hints\r\n{told}\r\n".encode())
        self.wfile.write(f"HTTP/1.1 200 OK\r\n{told}Content-Length: {len(body)}\r\n\r\n{body}".encode())

    def echo_chunks(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        size = 1
        while size:
            line = self.rfile.readline()
            size = int(line, 16)
            self.wfile.write(line + self.rfile.read(size + 2))

    def echo_messages(self, key):
        digest = hashlib.sha1(key.encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n")
        self.wfile.write(b"Set-Cookie: glovebox_session=x\r\n")
        self.wfile.write(b"Sec-WebSocket-Accept: " + base64.b64encode(digest) + b"\r\n\r\n")
        self.close_connection = True
        while head := self.rfile.read(6):  # only short messages
            data = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([head[0], len(data)]) + data)


ThreadingHTTPServer.request_queue_size = 256
threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 8000), Site).serve_forever, daemon=True).start()
