"""Usage: client.py LIBRARY URL. Sends each request with requests or httpx, and prints its answer."""

import importlib
import os
import sys

library = importlib.import_module(sys.argv[1])
headers = {"Authorization": "Bearer " + os.environ["KEY"]}

for method, path, body in [
    ("GET", "/items", None),
    ("GET", "/admin/keys", None),
    ("POST", "/items", {"name": "wanted"}),
    ("POST", "/items", {"name": "unwanted"}),
    ("POST", "/items", {"name": "x" * (24 << 20)}),
]:
    reply = library.request(method, sys.argv[2] + path, headers=headers, json=body, timeout=120)
    print(reply.text.strip(), reply.status_code)
