"""Installs requirements, inside a sandbox of their own.

Reads job.json. Writes the installer's words to stderr and the installed files,
as a tar archive, to stdout. Every install pays for the imports here, so those
that only the rare paths need are made late.
"""

from __future__ import annotations

import importlib.util
import io
import json
import marshal
import os
import stat
import subprocess
import sys
import tarfile
import warnings
from typing import Any, BinaryIO

WORK = "/tmp/install"
TARGET = WORK + "/site"
# One time for every file gives equal installs equal digests. ZIP cannot store one before 1980.
MODIFIED = 1_000_000_000


def works(program: str) -> bool:
    """The host's uv may need a C library or a processor that the image lacks."""
    try:
        quiet = subprocess.DEVNULL
        return subprocess.call([program, "--version"], stdout=quiet, stderr=quiet) == 0
    except OSError:
        return False


def choose_installer(job: dict[str, Any]) -> list[str]:
    index, wanted = job["indexes"][0], job["installer"]
    options = ["--target", TARGET, "--index-url", index]
    if wanted in ("", "uv"):
        for uv in filter(works, (job["uv"], "uv")):
            print("installer: uv", file=sys.stderr, flush=True)
            # The cache is in this sandbox's own scratch, which lets uv link files and not copy them.
            options += ["--cache-dir", WORK + "/cache", "--python", sys.executable]
            return [uv, "pip", "install", "--no-config", "--no-progress", "--no-python-downloads", *options]
        if wanted:
            sys.exit("glovebox: index.installer is uv, but neither the host nor the image has one that runs here")
    print("installer: pip", file=sys.stderr, flush=True)
    own = wanted != "pip-wheel" and importlib.util.find_spec("pip") is not None
    pip = ["-m", "pip"] if own else [fetch_pip(index) + "/pip"]
    for address in job["indexes"]:  # the proxy leads to those after the first
        if address.startswith("http://"):
            options += ["--trusted-host", address.split("/")[2]]
    options += ["--no-compile", "--no-warn-conflicts", "--no-warn-script-location", "--progress-bar", "off"]
    os.environ.update(
        PIP_CONFIG_FILE=os.devnull,
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        PIP_NO_CACHE_DIR="1",
        PIP_NO_INPUT="1",
        PIP_RETRIES="2",
    )
    return [sys.executable, *pip, "install", *options]


def fetch_pip(index: str) -> str:
    """Downloads the newest pip that suits this Python, and checks it against the index's hash."""
    import hashlib
    import html.parser
    import re
    import urllib.parse
    import urllib.request

    wheels: list[tuple[tuple[int, ...], str, str]] = []

    def numbers(version: str) -> tuple[int, ...]:
        return tuple(map(int, version.split(".")))

    class Links(html.parser.HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            link = {name: value or "" for name, value in attrs}
            href = link.get("href", "")
            wheel = re.search(r"\bpip-(\d+(?:\.\d+)*)-[\w.]*py3-none-any\.whl[^#]*#sha256=(\w+)$", href)
            oldest = re.search(r">=\s*(\d+(?:\.\d+)*)", link.get("data-requires-python", ""))
            if wheel and "data-yanked" not in link and not (oldest and numbers(oldest[1]) > sys.version_info[:3]):
                wheels.append((numbers(wheel[1]), href, wheel[2].lower()))

    try:
        page = urllib.request.urlopen(urllib.request.Request(index + "pip/", headers={"Accept": "text/html"}))
        Links().feed(page.read().decode(errors="replace"))
        if not wheels:
            raise OSError("the index lists no wheel of pip with a SHA-256 hash")
        _, href, expected = max(wheels)
        content = urllib.request.urlopen(urllib.parse.urljoin(page.url, href)).read()
        if hashlib.sha256(content).hexdigest() != expected:
            raise OSError("the wheel does not match the index's hash")
    except OSError as error:
        sys.exit(f"glovebox: fetch pip from the index: {error}; put uv on the host's PATH, or pip in the image")
    with open(WORK + "/pip.whl", "wb") as file:
        file.write(content)
    return file.name


def without_extras(requirement: str) -> str:
    """A constraint may not have any."""
    name, _, rest = requirement.partition("[")
    return name + rest.partition("]")[2]


def install(installer: list[str], passes: list[list[str]]) -> None:
    constraints: list[str] = []
    for lines in passes:
        with open(WORK + "/requirements.txt", "w") as file:
            file.write("\n".join(lines) + "\n")
        hashed = ["--require-hashes"] if "--hash=" in lines[0] else []
        command = [*installer, *hashed, *constraints, "-r", "requirements.txt"]
        if status := subprocess.call(command, cwd=WORK, stdin=subprocess.DEVNULL, stdout=sys.stderr):
            sys.exit(status if status > 0 else 1)
        if hashed:  # A later pass must not replace what was checked.
            with open(WORK + "/checked.txt", "w") as file:
                file.writelines(without_extras(line.split(" --hash=")[0]) + "\n" for line in lines)
            constraints = ["-c", "checked.txt"]


def bytecode(source: bytes, shown_as: str) -> bytes | None:
    """Returns a .pyc that is never checked against its source (PEP 552), which cannot change."""
    try:
        code = compile(source, shown_as, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):  # Packages ship templates and Python 2 files.
        return None
    return importlib.util.MAGIC_NUMBER + b"\1\0\0\0" + importlib.util.source_hash(source) + marshal.dumps(code)


def add(archive: tarfile.TarFile, name: str, content: BinaryIO, executable: bool = False) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mtime, entry.mode = content.seek(0, os.SEEK_END), MODIFIED, 0o755 if executable else 0o644
    content.seek(0)
    archive.addfile(entry, content)


def pack(path: str) -> None:
    """Sends regular files only, and bytecode of its own making only."""
    warnings.simplefilter("ignore")
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=1 << 16) as archive:
        for folder, folders, files in os.walk(TARGET):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for full in sorted(os.path.join(folder, file) for file in files):
                name, mode = full[len(TARGET) + 1 :], os.lstat(full).st_mode
                # REQUESTED marks what was asked for by name, and so would change the digest once versions are pinned.
                if name == ".lock" or name.endswith(".dist-info/REQUESTED") or not os.path.isfile(full):
                    continue
                with open(full, "rb") as file:
                    if name.endswith(".dist-info/RECORD"):
                        lines = (line for line in file if b".dist-info/REQUESTED," not in line)
                        add(archive, name, io.BytesIO(b"".join(lines)))
                        continue
                    add(archive, name, file, bool(mode & stat.S_IXUSR))
                    file.seek(0)
                    if name.endswith(".py") and (compiled := bytecode(file.read(), f"{path}/{name}")):
                        add(archive, importlib.util.cache_from_source(name), io.BytesIO(compiled))


def main() -> None:
    with open("job.json") as file:
        job = json.load(file)
    os.makedirs(TARGET)
    # An image may name an index of its own.
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        del os.environ[name]
    install(choose_installer(job), job["passes"])
    pack(job["path"])


main()
