# The command line of every sandbox: loads the init's modules from standard
# input. Bytecode from an earlier start of the same interpreter saves compiling.
import gc
import marshal
import os
import sys


def read() -> bytes:
    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += os.read(0, size - len(data)) or sys.exit(1)
        return data

    return exactly(int.from_bytes(exactly(4), "big"))


gc.freeze()  # or loading would set off a collection over all that Python made as it started
del sys.path[0]
version = sys.version.encode() + b"\0"
cached, sources, fresh = read(), read(), b""
if cached.startswith(version):
    codes = marshal.loads(cached[len(version) :])
else:
    files = [file.split("\n", 1) for file in sources.decode().split("\0")]
    # The flag does what this import asks for, without reading a module at every start.
    future = "from __future__ import annotations"
    flag = __import__("__future__").annotations.compiler_flag
    codes = [compile(text.replace(future, ""), path, "exec", flag) for path, text in files]
    fresh = version + marshal.dumps(codes)
for code in codes:
    name = os.path.basename(code.co_filename)[:-3]
    module = sys.modules[name] = type(sys)(name)
    exec(code, vars(module))
module.main(fresh)
