"""Sends, for each line of its input, a batch of requests on one TLS connection through the proxy."""

import http.client
import os
import sys

host, batch = sys.argv[1], int(sys.argv[2])
connection = http.client.HTTPSConnection(os.environ["https_proxy"].removeprefix("http://"))
connection.set_tunnel(host)
headers = {"Authorization": "Bearer " + os.environ.get("KEY", "none")}
for _ in sys.stdin:
    for _ in range(batch):
        connection.request("GET", "/v1/items/42", headers=headers)
        body = connection.getresponse().read()
        if body != b"42":
            sys.exit(f"the answer is {body!r}")
    print("done", flush=True)
