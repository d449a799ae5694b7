"""Reads the returned orders from payments.py, and refunds each. It knows nothing of approvals."""

import json
import os
from urllib.error import HTTPError
from urllib.request import Request, urlopen

api = "http://127.0.0.1:8099"
headers = {"Authorization": "Bearer " + os.environ["KEY"], "Content-Type": "application/json"}

for order in json.load(urlopen(Request(api + "/returns", headers=headers))):
    try:
        print(json.load(urlopen(Request(api + "/refunds", json.dumps(order).encode(), headers))))
    except HTTPError as refusal:
        print(refusal.code, refusal.read().decode().strip())
