"""Packs the part of this Python that the init needs, for images that have none, as a tar archive on stdout.

The interpreter comes with its own loader and libraries, so it needs nothing of the image that it is lent to.
"""

from __future__ import annotations

import os
import py_compile
import subprocess
import sys
import tarfile

# All that the init imports, and the codecs that Python may want as it starts.
MODULES = "__future__ _ctypes _signal _socket _thread errno fcntl gc io marshal os select stat termios time".split()
CODECS = ["encodings.ascii", "encodings.latin_1", "encodings.utf_8"]
LIST_FILES = "for module in list(sys.modules.values()): print(getattr(module, '__file__', None) or '')"


def output(*command: str) -> list[str]:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def find_loader() -> str:
    with open("/proc/self/maps") as maps:
        return next(path for path in (line.split()[-1] for line in maps) if os.path.basename(path).startswith("ld-"))


def main() -> None:
    python, loader = os.path.realpath(sys.executable), find_loader()
    imports = "import sys, " + ", ".join(MODULES + CODECS)
    modules = [path for path in output(python, "-I", "-S", "-c", f"{imports}\n{LIST_FILES}") if path]
    # Python finds its library by looking for os.py and lib-dynload from its own folder upwards.
    library = os.path.dirname(os.__file__)
    top = os.path.dirname(os.path.dirname(library))
    files = {"loader": loader, "bin/python3": python, **{os.path.relpath(path, top): path for path in modules}}
    for binary in [python, *(path for path in modules if path.endswith(".so"))]:
        for words in map(
            str.split, subprocess.run([loader, "--list", binary], capture_output=True, text=True).stdout.splitlines()
        ):
            if words[1:2] == ["=>"] and "/" not in words[0] and os.path.isfile(words[2]):
                files["libraries/" + words[0]] = words[2]
    for number, path in enumerate(path for path in modules if path.endswith(".py")):
        folder, name = os.path.split(os.path.relpath(path, top))
        compiled = files[f"{folder}/__pycache__/{name[:-3]}.{sys.implementation.cache_tag}.pyc"] = f"/tmp/{number}.pyc"
        py_compile.compile(path, compiled, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)

    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        extensions = tarfile.TarInfo(os.path.relpath(library, top) + "/lib-dynload")
        extensions.type, extensions.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(extensions)
        for name, path in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = os.path.getsize(path), 0o755
            with open(path, "rb") as file:
                archive.addfile(entry, file)


if __name__ == "__main__":
    main()
