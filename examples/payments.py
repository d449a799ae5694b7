"""A stand-in payment service for refunds.json. It prints what it is asked to pay."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

paid: set[str] = set()


class Payments(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        refund = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers["Idempotency-Key"]
        verdict = "repeat, not paid:" if key in paid else "paid:"
        print(verdict, ascii(refund), flush=True)
        paid.add(key)
        self.send_response(201)
        self.end_headers()
        self.wfile.write(json.dumps({"refunded": refund["order"]}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 8099), Payments)
    print("listening on 127.0.0.1:8099", flush=True)
    server.serve_forever()
