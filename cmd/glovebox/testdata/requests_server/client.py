"""What the tests of held requests run in a sandbox. Each test adds a line of calls."""

import http.client
import os
import time
import urllib.parse


def proxy() -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["HTTP_PROXY"]).netloc)


def send(method: str, url: str) -> None:
    """Print the answer's status and text."""
    connection = proxy()
    connection.request(method, url, None if method == "GET" else b"pay")
    answer = connection.getresponse()
    print(f"{answer.status} {answer.read().decode()}".strip(), flush=True)


def send_half(url: str) -> None:
    connection = proxy()
    connection.request("POST", url, b"pay", {"Content-Length": "6"})
    stay(url)


def stay(url: str) -> None:
    """Tell the test that the code has come this far, and wait to be killed."""
    send("GET", url + "/reached")
    time.sleep(600)
