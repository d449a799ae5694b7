"""Needs a server in GLOVEBOX_URL and GLOVEBOX_TOKEN; `go test ./cmd/glovebox -run Integrations/python` starts one."""

import base64
import io
import socket
import tempfile
import unittest
from pathlib import Path

from glovebox import Glovebox, GloveboxError, SandboxBusyError, SandboxGoneError

glovebox = Glovebox()


class Runs(unittest.TestCase):
    def test_values_logs_and_files(self):
        data = b"\xef\xbb\xbfa\r\n\xff"
        code = "import shutil; shutil.copy('in é.bin', 'out #1?.bin'); print('a\\nb'); 6*7"
        execution = glovebox.run_code(code, files={"in é.bin": data})
        self.assertEqual((execution.text, execution.logs.stdout, execution.error), ("42", ["a\n", "b\n"], None))
        self.assertEqual(execution.read(execution.files[0].path), data)
        self.assertEqual(glovebox.run_code("main = p => p.n + 1", language="node", params={"n": 1}).value, 2)
        self.assertEqual(
            glovebox.run_code("read x; [[ $x == a ]] && echo yes", language="bash", stdin="a\n").stdout, "yes\n"
        )

    def test_what_the_code_does_is_data(self):
        error = glovebox.run_code("\n1/0").error
        self.assertEqual((error.name, error.value), ("ZeroDivisionError", "division by zero"))
        self.assertIn("line 2", error.traceback)
        self.assertEqual(glovebox.run_code("while True: pass", timeout=0.1).error.name, "Timeout")

    def test_a_failure_of_the_service_raises(self):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            for status, call in [
                (None, lambda: Glovebox(f"http://127.0.0.1:{deaf.getsockname()[1]}").run_code("1")),
                (401, lambda: Glovebox(token="wrong").run_code("1", files={"large": bytes(30 << 20)})),
                (422, lambda: glovebox.run_code("1", timeout=1e6, on_stdout=print)),
                (404, lambda: glovebox.connect("../runs").files.list()),
            ]:
                with self.assertRaises(GloveboxError) as caught:
                    call()
                self.assertEqual(caught.exception.status, status, caught.exception)

    def test_streaming(self):
        seen = []
        code = "import sys; print('a', end='', flush=True); print('é', end='', file=sys.stderr, flush=True); 5"
        execution = glovebox.run_code(code, on_stdout=seen.append, on_stderr=seen.append, on_result=seen.append)
        self.assertCountEqual(seen, ["a", "é", *execution.results])

    def test_a_held_run_is_no_success(self):
        execution = glovebox.run_code("1", profile="held")
        self.assertEqual((execution.error.name, glovebox.wait(execution.id, 0).status), ("Pending", "pending"))


class Sandboxes(unittest.TestCase):
    def test_a_100_mb_csv_is_loaded_once_then_queried_and_plotted(self):
        row = b"north,2," + b"x" * 91 + b"\n"
        with tempfile.TemporaryDirectory() as folder, glovebox.sandbox() as sandbox:
            sales = Path(folder, "sales.csv")
            sales.write_bytes(b"region,amount,note\n" + row * 1_000_000)
            sandbox.files.write("sales.csv", sales)
            loaded = sandbox.run_code("import os, pandas; df = pandas.read_csv('sales.csv'); os.remove('sales.csv')")
            self.assertIsNone(loaded.error)
            self.assertEqual(sandbox.run_code("int(df.amount.sum())").text, "2000000")
            plot = sandbox.run_code("df.groupby('region').amount.sum().plot.bar()")
            self.assertEqual(base64.b64decode(plot.results[0].png)[:4], b"\x89PNG")
        self.assertRaises(SandboxGoneError, sandbox.run_code, "df")

    def test_files(self):
        with glovebox.sandbox(files=[__file__]) as sandbox:
            sandbox.files.write("a/b é%.txt", io.BytesIO(b"x\r\n"))
            self.assertEqual([file.path for file in sandbox.files.list()], ["a/b é%.txt", "test_client.py"])
            self.assertEqual(sandbox.files.read("/workspace/a/b é%.txt"), "x\r\n")
            self.assertEqual(sandbox.files.read("test_client.py", format="bytes"), Path(__file__).read_bytes())
            self.assertRaises(GloveboxError, sandbox.files.write, "../up", "")

    def test_output_comes_while_the_sandbox_is_busy(self):
        with glovebox.sandbox() as sandbox, self.assertRaises(SandboxBusyError):
            code = "import time; print('up', flush=True); time.sleep(600)"
            sandbox.run_code(code, on_stdout=lambda _: sandbox.run_code("1"))
