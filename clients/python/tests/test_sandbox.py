import asyncio
import io
import os
import signal
import tarfile
import tempfile
import unittest
from pathlib import Path

from glovebox import AsyncGlovebox, Glovebox, GloveboxError, SandboxBusyError

glovebox = Glovebox()
PAGE = """import http.server as h
server = h.HTTPServer(("127.0.0.1", 8000), h.SimpleHTTPRequestHandler)
print("up")
server.serve_forever()"""


class Blocking(unittest.TestCase):
    def setUp(self):
        self.sandbox = glovebox.sandbox(metadata={"test": self.id()})
        self.addCleanup(self.sandbox.kill)

    def test_commands(self):
        commands, seen = self.sandbox.commands, []
        done = commands.run(
            "cat; echo $A $PWD; exit 7", stdin="in\n", env={"A": "b"}, cwd="/tmp", on_stdout=seen.append
        )
        self.assertEqual((done.exit_code, done.stdout, "".join(seen)), (7, "in\nb /tmp\n", "in\nb /tmp\n"))
        self.assertEqual(commands.run(["stty", "size"], terminal=(30, 100)).stdout, "30 100\r\n")
        self.assertEqual(commands.run(["sleep", "600"], timeout=0.05).status, "timeout")

        cat = commands.start(["cat"])
        cat.send(b"a\xff")
        first = commands.get(cat.id).output(wait=30)
        cat.send("b", close=True)
        self.assertEqual(
            [first.chunks[0].data, *(chunk.data for chunk in cat.follow(first.next_offset))], [b"a\xff", b"b"]
        )
        self.assertEqual((cat.wait().status, cat.kill().status), ("ok", "ok"))
        self.assertEqual((commands.list()[0].argv, commands.list()[0].background), (["cat"], True))

        signaled, killed = commands.start(["sleep", "600"]), commands.start(["sleep", "600"])
        signaled.signal(signal.SIGTERM)
        self.assertEqual((signaled.wait().exit_code, killed.kill().status), (143, "canceled"))

    def test_files(self):
        files = self.sandbox.files
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "empty").mkdir()
            Path(folder, "run é.sh").write_text("#!/bin/sh\necho ran\n")
            os.chmod(Path(folder, "run é.sh"), 0o755)
            os.symlink("run é.sh", Path(folder, "link"))
            files.write_tree("project", folder)
        self.assertEqual(self.sandbox.commands.run(["project/link"]).stdout, "ran\n")
        found = [(entry.name, entry.kind, entry.target) for entry in files.list_folder("project")]
        self.assertEqual(found, [("empty", "folder", None), ("link", "link", "run é.sh"), ("run é.sh", "file", None)])

        files.move("project/run é.sh", "/workspace/moved")
        files.chmod("moved", 0o600)
        files.make_folder("project/a/b")
        files.remove("project/empty")
        self.assertEqual((files.stat("moved").mode, files.read_range("moved", 2, 7)), (0o600, b"/bin/sh"))
        archive, copy = io.BytesIO(), io.BytesIO()
        files.read_tree(".", archive)
        archive.seek(0)
        self.assertEqual(
            tarfile.open(fileobj=archive).getnames(), ["moved", "project", "project/a", "project/a/b", "project/link"]
        )

        files.write("/home/sandbox/tool", "#!/bin/sh\necho home\n", mode=0o700)
        files.download("/home/sandbox/tool", copy)
        self.assertEqual((self.sandbox.commands.run("~/tool").stdout, copy.getvalue()[:2]), ("home\n", b"#!"))
        self.assertRaises(GloveboxError, files.remove, "project")
        files.remove("project", recursive=True)
        self.assertEqual([entry.name for entry in files.list_folder()], ["moved"])

    def test_ports(self):
        self.sandbox.files.write("a b.txt", "served")
        self.assertEqual(self.sandbox.ports.request(8000).status, 502)
        next(self.sandbox.commands.start(["python3", "-c", PAGE]).follow())
        self.assertEqual(self.sandbox.ports.request(8000, "/a%20b.txt?x=1").text, "served")
        self.assertIn(".localhost:", self.sandbox.ports.preview(8000, ttl=60))

    def test_pause_snapshot_and_lists(self):
        self.sandbox.run_code("x = open('f', 'w').write('kept')")
        self.assertEqual(self.sandbox.pause().state, "paused")
        self.assertRaises(SandboxBusyError, self.sandbox.run_code, "x")
        self.assertEqual(
            [it.id for it in glovebox.sandboxes(metadata={"test": self.id()}, state="paused")], [self.sandbox.id]
        )
        self.assertEqual((self.sandbox.resume().state, self.sandbox.run_code("x").text), ("running", "4"))
        self.assertLess(self.sandbox.info().expires_at, self.sandbox.extend(24 * 3600).expires_at)

        snapshot = self.sandbox.snapshot()
        self.assertIn(snapshot, glovebox.snapshots())
        with glovebox.sandbox(snapshot=snapshot.id, persistent=True) as copy:
            self.assertEqual((copy.info().persistent, copy.files.read("f")), (True, "kept"))
        glovebox.delete_snapshot(snapshot.id)
        self.assertNotIn(snapshot, glovebox.snapshots())
        self.assertEqual(glovebox.profiles()[0].name, "standard")


class Asynchronous(unittest.IsolatedAsyncioTestCase):
    async def test_calls_overlap_and_a_cancel_ends_the_command(self):
        async with await AsyncGlovebox().sandbox() as sandbox:
            await sandbox.commands.run("mkfifo pipe")
            # Neither of these can end unless the other runs beside it.
            read, _ = await asyncio.gather(sandbox.commands.run("cat pipe"), sandbox.commands.run("echo met > pipe"))
            self.assertEqual(read.stdout, "met\n")

            echo = await sandbox.commands.start("echo one; echo two")
            self.assertEqual("".join([chunk.text async for chunk in echo.follow()]), "one\ntwo\n")
            await sandbox.files.write("f", "é")
            self.assertEqual((await sandbox.files.read("f"), (await sandbox.run_code("6*7")).text), ("é", "42"))

            printed = asyncio.Queue()
            running = asyncio.ensure_future(sandbox.commands.run("echo up; sleep 600", on_stdout=printed.put))
            self.assertEqual(await printed.get(), "up\n")
            running.cancel()
            latest = (await sandbox.commands.list())[0]
            self.assertEqual((await sandbox.commands.get(latest.id).wait()).status, "canceled")

    def test_it_has_every_call_of_the_blocking_client(self):
        import glovebox as package

        for name in ("Glovebox", "Sandbox", "Files", "Commands", "Command"):
            calls = {call for call in vars(getattr(package, name)) if not call.startswith("_")}
            self.assertLessEqual(calls, set(vars(getattr(package, "Async" + name))), name)
