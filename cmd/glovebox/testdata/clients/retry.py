"""Usage: retry.py URL. Gives up on a write three times, and then waits for its answer."""

import os
import sys

import requests

headers = {"Authorization": "Bearer " + os.environ["KEY"]}


def write(seconds):
    return requests.post(sys.argv[1] + "/slow", headers=headers, json={"name": "wanted"}, timeout=(120, seconds))


for _ in range(3):
    try:
        write(0.01)
    except requests.ReadTimeout:
        print("timed out")
requests.get(sys.argv[1] + "/hurry", headers=headers)
reply = write(120)
print(reply.text, reply.status_code)
