"""Runs Python code as `python3 script.py` would, and reports what stdout cannot carry.

The code shares this process, so the supervisor trusts no report.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import gc
import marshal
import os
import sys
import time

import glovebox_exit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any, NoReturn

# The descriptors of every harness, out of the way of those that code opens.
JOBS, REPORTS, DONE = 60, 61, 62
# Comes before a status on DONE, so that stray bytes there mean nothing.
DONE_MARK = b"\0done\0"
LARGEST_REPORT = 8 << 20
# A fresh interpreter has the caller's variables, and runs this file from a folder in the home.
HOME = __file__.rpartition("/.glovebox/")[0] if __name__ == "__main__" else os.environ["HOME"]
OWN_FOLDERS = ("/workspace/", HOME + "/")
ALLOW_TOP_LEVEL_AWAIT, COROUTINE = 0x2000, 0x80
# glovebox_libraries.py changes these as they are imported.
ADAPTED = {
    "matplotlib.pyplot",
    "matplotlib.text",
    "PIL.Image",
    "plotly.io._renderers",
    "IPython.core.display",
    "IPython.core.display_functions",
    "multiprocessing.spawn",
}

# The bytecode of the modules that most code has no use for.
lazy_modules: dict[str, bytes] = {}
# What to call when the present piece of code has run.
after_code: list[Callable[[], object]] = []
# Whether this interpreter runs many pieces of code, as the cells of a notebook.
kept = False
# Whether glovebox_notebook.py runs them.
notebook = False

_system_path = sys.path[:]
_reporting = _thread.allocate_lock()


def unpack(data: bytes) -> list[bytes]:
    fields, at = [], 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4], "big")
        fields.append(data[at + 4 : end])
        at = end
    return fields


def set_environment(pairs: list[bytes]) -> None:
    for pair in pairs:
        name, _, value = pair.partition(b"=")
        os.environb[name] = value
        if name == b"TZ":
            time.tzset()


def standard(name: str) -> ModuleType:
    """Imports on first need, and not from among the code's own files."""
    path, sys.path = sys.path, _system_path
    try:
        return __import__(name)
    finally:
        sys.path = path


class Importer:
    """Finds our own modules, and the libraries that are adapted to a notebook."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        if name in lazy_modules:
            return sys.modules["_frozen_importlib"].ModuleSpec(name, cls)
        return standard("glovebox_libraries").find_spec(name, path) if name in ADAPTED else None

    @staticmethod
    def create_module(spec: Any) -> None:
        pass

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        exec(marshal.loads(lazy_modules[module.__name__]), vars(module))


def report(kind: str, text: str) -> None:
    # The leading newline ends any junk that the code has left in the pipe. Half a surrogate pair becomes its escape.
    data = f'\n{{"{kind}":{text}}}\n'.encode(errors="backslashreplace")
    try:
        with _reporting:
            while data:
                data = data[os.write(REPORTS, data) :]
    except OSError:
        pass  # the code closed the descriptor


def say_done(status: int) -> None:
    try:
        os.write(DONE, DONE_MARK + bytes([status]))
    except OSError:
        os._exit(status)  # the code closed the descriptor


def display(*objects: object, **options: object) -> object:
    """Shows objects in the result, as IPython's display does."""
    return standard("glovebox_display").display(*objects, **options)


def _magic(*arguments: str) -> object:
    """Is called in place of each of IPython's magics. The supervisor has rewritten them."""
    return standard("glovebox_magics").run(sys._getframe(1), *arguments)


def prepare(packages: str, preload: list[str]) -> None:
    sys.path[:] = _system_path  # the init keeps some folders off its own
    if packages:
        sys.path.insert(0, packages)
        standard("site").addsitedir(packages)
    sys.meta_path.insert(0, Importer)
    vars(sys.modules["builtins"]).update(display=display, __magic__=_magic)
    # Python reads this variable from 3.13 on. Pools sized to the host would hit the process limit.
    cpus = int(os.environ["PYTHON_CPU_COUNT"])
    os.cpu_count = lambda: cpus
    for name in preload:
        __import__(name)
    _evaluate(b"x = [str(1)]; repr(x)" if preload else b"", "", {})  # the first use builds types and copies pages
    gc.freeze()  # the last collection then visits only what the code made


def serve() -> NoReturn:
    global kept
    for fd in (JOBS, REPORTS, DONE):
        os.set_inheritable(fd, False)
    jobs = open(JOBS, "rb")
    pid, last_known = os.getpid(), next(reversed(sys.modules))
    module = type(sys)("__main__")
    harness = sys.modules["__main__"]  # kept alive: older Pythons clear a module's names with it
    sys.path.insert(0, "/workspace")
    while size := int.from_bytes(jobs.read(4), "big"):
        path, keep, _, params, code, *env = unpack(jobs.read(size))
        if not (kept := bool(keep)):
            jobs.close()
        if keep == b"notebook":
            status = standard("glovebox_notebook").run(module, os.fsdecode(path), code, env)
        else:
            set_environment(env)
            status = run_code(module, os.fsdecode(path), code, params)
        if not kept or os.getpid() != pid:  # a forked child that ran off the end
            if not glovebox_exit.finish_quickly((0, 1, 2, REPORTS, DONE), last_known):
                gc.unfreeze()
                sys.exit(status)
            _flush(sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
            if os.getpid() == pid:  # sooner than the kernel could say, which first frees all our memory
                say_done(status)
            os._exit(status)
        _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
        _flush(sys.stdout, sys.stderr)
        say_done(status)
    del harness
    os._exit(0)


def run_code(module: ModuleType, path: str, code: bytes, params: bytes) -> int:
    pid = os.getpid()
    # A child that multiprocessing spawns loads the code under this name, and so finds its functions.
    module.__name__ = "__mp_main__" if params else "__main__"
    sys.modules["__main__"] = sys.modules[module.__name__] = module
    namespace = vars(module)
    namespace.update(__file__=path, __builtins__=sys.modules["builtins"])
    sys.argv = [path]
    if kept:  # no file holds this code, and tracebacks want its lines
        standard("linecache").cache[path] = (len(code), None, code.decode(errors="replace").splitlines(True), path)
    elif path.startswith("/workspace/"):
        sys.path[0] = os.path.dirname(path)
    try:
        _signal.signal(_signal.SIGINT, _signal.default_int_handler)
        if kept:
            sys.modules["glovebox_installs"].refresh()
        value = _evaluate(code, path, namespace)
        if params:
            result = standard("glovebox_params").call_main(namespace, params)
            if len(result.encode(errors="backslashreplace")) > LARGEST_REPORT:
                raise ValueError(f"main() returned over {LARGEST_REPORT >> 20} MiB of JSON; write a file instead")
        if os.getpid() == pid:
            if params:
                report("result", result)
            elif value is not None:
                standard("glovebox_display").show_value(value)
        return 0
    except BaseException as error:
        if isinstance(error, SystemExit) and not params:
            return _exit_status(error.code)
        _fail(error, os.getpid() == pid)
        return 1
    finally:
        for finish in after_code[:] if os.getpid() == pid else ():
            try:
                finish()
            except Exception as error:
                _fail(error, False)


def _evaluate(code: bytes, path: str, namespace: dict[str, Any]) -> object:
    import _ast  # slow enough to keep out of the init

    tree: Any = compile(code, path, "exec", _ast.PyCF_ONLY_AST | ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
    body = compile(tree, path, "exec", ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    final = last and compile(_ast.Expression(last.value), path, "eval", ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    silenced = last and b";" in code and code.splitlines()[last.end_lineno - 1][last.end_col_offset :].lstrip()[:1] == b";"
    del tree, last
    if (body.co_flags | (final.co_flags if final else 0)) & COROUTINE:
        value = standard("glovebox_await").evaluate([body, final] if final else [body], namespace)
    else:
        exec(body, namespace)
        value = eval(final, namespace) if final else None
    return None if silenced else value


def _exit_status(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


def _fail(error: BaseException, reported: bool) -> None:
    parts = standard("traceback").format_exception(type(error), error, error.__traceback__)
    parts = [part for part in parts if "/.glovebox/" not in part.partition("\n")[0]]
    if parts[0].startswith("Traceback") and not any(", in " in part.partition("\n")[0] for part in parts):
        del parts[0]  # every frame was ours, as for a syntax error
    text = "".join(parts)
    for folder in OWN_FOLDERS:
        text = text.replace(f'File "{folder}', 'File "')
    if reported:
        try:
            message = str(error)
        except Exception:
            message = ""
        fields = {"type": type(error).__name__, "message": message[:16384], "traceback": text[-16384:]}
        report("error", standard("json").dumps(fields))
        if notebook:
            return
    if sys.excepthook is sys.__excepthook__ or sys.excepthook.__module__ == "apport_python_hook":
        print(text, end="", file=sys.stderr)
    else:
        sys.excepthook(type(error), error, error.__traceback__)


def _flush(*streams: Any) -> None:
    for stream in streams:
        try:
            stream.flush()
        except Exception:
            pass  # closed, or replaced by something that is no stream


if __name__ == "__main__":  # a fresh interpreter, for variables that Python reads only as it starts
    sys.modules["glovebox_worker"] = sys.modules["__main__"]
    __import__("glovebox_installs")
    _system_path.append(_system_path.pop(0))  # our other modules are files here
    prepare(sys.argv[1], [])
    sys.path.remove(_system_path[-1])
    serve()
