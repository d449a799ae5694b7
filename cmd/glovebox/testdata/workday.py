"""A day's work through the Python client. The test kills the server between `morning` and `afternoon`."""

import json
import os
import socket
import sys
from urllib.parse import urlsplit

from glovebox import Glovebox, GloveboxError, SandboxGoneError

glovebox = Glovebox()
setup = json.loads(os.environ["SETUP"])
has_disks = setup["engine"] != "docker"


def must(execution):
    assert execution.status == "ok", execution
    return execution


def talk(url, text):
    """Sends one short text over a WebSocket, and returns the answer."""
    url = urlsplit(url)
    with socket.create_connection((url.hostname, url.port), timeout=60) as connection, connection.makefile("rb") as answer:
        connection.sendall(
            f"GET {url.path} HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {os.environ['GLOVEBOX_TOKEN']}\r\n"
            "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
        )
        assert b" 101 " in answer.readline()
        while answer.readline().strip():
            pass
        connection.sendall(bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text.encode())  # masked with zeros
        return answer.read(answer.read(2)[1]).decode()


def serve_and_look(sandbox):
    server = sandbox.commands.start(["node", "server.js"], cwd="project")
    assert any("listening" in chunk.text for chunk in server.follow()), server.wait()
    assert sandbox.ports.request(3000).text == "<h1>** project **</h1>\n"
    assert talk(sandbox.ports.url(3000), "hi") == "** hi **"


def create(**more):
    return glovebox.sandbox(env=setup["env"], persistent=has_disks, **more)


def morning():
    if not has_disks:
        try:
            glovebox.sandbox(persistent=True)
            raise AssertionError("docker gave a persistent sandbox")
        except GloveboxError as error:
            assert "native" in str(error), error
    sandbox = create(metadata={"task": "greeting"})
    must(sandbox.commands.run(["git", "clone", setup["git"]]))
    must(sandbox.commands.run("pip install -r requirements.txt && npm install", cwd="project"))
    assert "GOODBYE WORLD!" in sandbox.commands.run("python3 -m unittest", cwd="project").stderr

    sandbox.files.write("project/greeting.py", sandbox.files.read("project/greeting.py").replace("goodbye", "hello"))
    must(sandbox.commands.run("python3 -m unittest", cwd="project"))
    assert must(sandbox.run_code("import shout; noted = shout.__name__; noted")).text == "'shout'"
    serve_and_look(sandbox)
    print(sandbox.id, sandbox.snapshot().id)


def afternoon(id, snapshot):
    sandbox = glovebox.connect(id)
    if has_disks:
        assert [it.id for it in glovebox.sandboxes(metadata={"task": "greeting"}, state="stopped")] == [id]
        first = must(sandbox.run_code("'noted' in globals()"))
        assert first.text == "False" and "lost" in " ".join(first.warnings), first.raw
    else:
        try:
            sandbox.commands.run("true")
            raise AssertionError("a sandbox in memory outlasted its server")
        except SandboxGoneError:
            sandbox = create(snapshot=snapshot)
    with sandbox, create(snapshot=snapshot) as copy:
        must(copy.commands.run("python3 -m unittest && git checkout greeting.py", cwd="project"))
        must(sandbox.commands.run("python3 -m unittest", cwd="project"))
        serve_and_look(sandbox)
    print("carried on")


{"morning": morning, "afternoon": afternoon}[sys.argv[1]](*sys.argv[2:])
