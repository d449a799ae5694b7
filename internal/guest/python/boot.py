# The command line of every sandbox: loads the init's modules from standard
# input. Bytecode from an earlier start of the same interpreter saves compiling.
import gc
import marshal
import sys

del sys.path[0]  # the working folder, where earlier code may have left an os.py on a disk
import os  # noqa: E402


def read() -> bytes:
    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += os.read(0, size - len(data)) or sys.exit(1)
        return data

    return exactly(int.from_bytes(exactly(4), "big"))


gc.freeze()  # or loading would set off a collection over all that Python made as it started
version = sys.version.encode() + b"\0"
cached, fresh = read(), b""
if cached.startswith(version):
    codes, lazy = marshal.loads(memoryview(cached)[len(version) :])
else:
    os.write(1, b"S" + bytes(8))  # the frame that asks for the sources
    files = [file.split("\n", 1) for file in read().decode().split("\0")]
    # The flag does what this import asks for, without reading a module at every start.
    future = "from __future__ import annotations"
    flag = __import__("__future__").annotations.compiler_flag
    codes = [compile(text.replace(future, ""), path, "exec", flag, optimize=2) for path, text in files]
    lazy = {os.path.basename(code.co_filename)[:-3]: marshal.dumps(code) for code in codes if "/lazy/" in code.co_filename}
    codes = [code for code in codes if "/lazy/" not in code.co_filename]
    fresh = version + marshal.dumps((codes, lazy))
del cached  # its memory serves the modules, and fresh pages are most of what a start costs
for code in codes:
    name = os.path.basename(code.co_filename)[:-3]
    module = sys.modules[name] = type(sys)(name)
    exec(code, vars(module))
sys.modules["glovebox_worker"].lazy_modules.update(lazy)
module.main(fresh)
