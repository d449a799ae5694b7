"""Also needs a reviewer and a host to call; `go test ./cmd/glovebox -run PythonClientWaits` sets them up."""

import json
import os
import unittest
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait

from glovebox import Glovebox, GloveboxError, HTTPRequest

glovebox = Glovebox()
HOST = os.environ.get("API_HOST", "")
RULES = {"profile": "api", "ask": [f"POST {HOST}"], "deny": [f"DELETE {HOST}"]}
SEND = f"""import urllib.request as u
def send(method):
    try:
        return u.urlopen(u.Request("http://{HOST}/items", method=method)).status
    except u.HTTPError as error:
        return error.code
"""


def as_reviewer(method, route):
    headers = {"Authorization": "Bearer " + os.environ["REVIEW_TOKEN"]}
    with urllib.request.urlopen(
        urllib.request.Request(os.environ["GLOVEBOX_URL"] + route, None, headers, method=method)
    ) as answer:
        return json.load(answer)


def question_of(call, known=()):
    """Returns the ID of the approval for which a call in another thread waits."""
    while not wait([call], 0.05).done:
        for approval in as_reviewer("GET", "/v1/approvals")["approvals"]:
            if approval["id"] not in known:
                return approval["id"]
    raise AssertionError(f"it did not wait: {call.result()}")


@unittest.skipUnless(HOST, "needs API_HOST, a profile `api` that reaches it, and REVIEW_TOKEN")
class Requests(unittest.TestCase):
    def test_a_run_lists_what_became_of_its_requests(self):
        with ThreadPoolExecutor() as threads:
            call = threads.submit(glovebox.run_code, SEND + "send('GET'), send('DELETE'), send('POST')", **RULES)
            approval = question_of(call)
            as_reviewer("POST", f"/v1/approvals/{approval}/refuse")
        url = f"http://{HOST}/items"
        self.assertEqual(call.result().text, "(200, 403, 403)")
        self.assertEqual(
            call.result().requests,
            [
                HTTPRequest("GET", url, 200, "allowed"),
                HTTPRequest("DELETE", url, 403, "denied"),
                HTTPRequest("POST", url, 403, "refused", approval),
            ],
        )
        self.assertEqual(glovebox.run_code("1").requests, [])

    def test_calls_outwait_the_clients_timeout(self):
        impatient = Glovebox(request_timeout=5)
        with glovebox.sandbox(**RULES) as sandbox, glovebox.sandbox(**RULES) as other, ThreadPoolExecutor() as threads:
            self.assertEqual(sandbox.run_code(SEND + "send('DELETE')").text, "403")
            calls, approvals = [], []
            for call in [
                lambda: impatient.run_code(SEND + "send('PUT')", profile="api"),  # by the profile's own rule
                lambda: impatient.connect(sandbox.id).run_code("send('POST')"),
                lambda: impatient.connect(other.id).commands.run(["python3", "-c", SEND + "send('POST')"]),
            ]:
                calls.append(threads.submit(call))
                approvals.append(question_of(calls[-1], approvals))
            gave_up = wait(calls, 5.5).done
            for approval in approvals:
                as_reviewer("POST", f"/v1/approvals/{approval}/approve")
        self.assertFalse(gave_up)
        for call in calls:
            self.assertEqual([(it.status, it.decision) for it in call.result().requests], [(200, "approved")])

    def test_profiles_have_their_rules_and_a_bad_one_raises(self):
        profile = next(it for it in glovebox.profiles() if it.name == "api")
        self.assertEqual((profile.ask, profile.deny), ([f"PUT {HOST}"], [f"{HOST}/admin/**"]))
        with self.assertRaisesRegex(GloveboxError, "deny"):
            glovebox.run_code("1", profile="api", deny=["not a rule"])
