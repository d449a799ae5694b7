"""A stand-in payment service for refund.py and refunds.json. It prints what it is asked to pay."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

keys: set[str] = set()


class Payments(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(200, [{"order": 1003, "amount": 240.0, "currency": "EUR"}])

    def do_POST(self) -> None:
        refund = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers["Idempotency-Key"]
        print("repeat, not paid:" if key in keys else "paid:", ascii(refund), flush=True)
        if key:
            keys.add(key)
        self.answer(201, {"refunded": refund["order"]})

    def answer(self, status: int, value: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 8099), Payments)
    print("listening on 127.0.0.1:8099", flush=True)
    server.serve_forever()
