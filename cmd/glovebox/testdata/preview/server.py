"""Serves an empty page on two ports, and keeps every request in `seen`."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

seen = []


class Page(BaseHTTPRequestHandler):
    def answer(self):
        seen.append(f"{self.server.server_port} {self.command} {self.path}\n{self.headers}")
        self.send_response(200)
        self.send_header("Content-Type", "text/javascript" if self.path.endswith(".js") else "text/html")
        self.send_header("Access-Control-Allow-Origin", self.headers["Origin"] or "*")
        self.send_header("Access-Control-Allow-Credentials", "true")
        if self.path == "/clear":
            self.send_header("Clear-Site-Data", '"cookies"')
        self.end_headers()
        self.wfile.write(b"" if self.path.endswith(".js") else b"<main><h1>The code's page</h1></main>")

    do_GET = do_POST = answer

    def log_message(self, *args):
        pass


for port in 8000, 8001:
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", port), Page).serve_forever, daemon=True).start()
