"""Runs Python code as `python3 script.py` would, and reports what stdout cannot carry.

The code shares this process, so the supervisor trusts no report.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import gc
import io
import os
import sys
import time

import glovebox_display as display
import glovebox_params

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, NoReturn

# The descriptors of every harness, out of the way of those that code opens.
JOBS, REPORTS, DONE = 60, 61, 62
# Comes before a status on DONE, so that stray bytes there mean nothing.
DONE_MARK = b"\0done\0"
LARGEST_REPORT = 8 << 20
OWN_FOLDERS = ("/workspace/", "/home/sandbox/")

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


def _standard(name: str) -> ModuleType:
    """Imports on first need, and not from among the code's own files."""
    path, sys.path = sys.path, _system_path
    try:
        return __import__(name)
    finally:
        sys.path = path


def _report(kind: str, text: str) -> None:
    # The leading newline ends any junk that the code has left in the pipe.
    data = f'\n{{"{kind}":{text}}}\n'.encode()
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


def _emit(bundle: dict[str, str]) -> None:
    _report("display", _standard("json").dumps(bundle))


def prepare(packages: str, preload: list[str]) -> None:
    sys.path[:] = _system_path  # the init keeps some folders off its own
    if packages:
        sys.path.insert(0, packages)
        _standard("site").addsitedir(packages)
    sys.meta_path.insert(0, display.PyplotHook(_emit))
    # Python reads this variable from 3.13 on. Pools sized to the host would hit the process limit.
    cpus = int(os.environ["PYTHON_CPU_COUNT"])
    os.cpu_count = lambda: cpus
    for name in preload:
        __import__(name)
    _evaluate(b"x = [str(1)]; repr(x)" if preload else b"", "", {})  # the first use builds types and copies pages
    gc.freeze()  # the last collection then visits only what the code made


def serve() -> NoReturn:
    for fd in (JOBS, REPORTS, DONE):
        os.set_inheritable(fd, False)
    jobs = open(JOBS, "rb")
    pid, last_known = os.getpid(), next(reversed(sys.modules))
    module = type(sys)("__main__")
    harness = sys.modules["__main__"]  # kept alive: older Pythons clear a module's names with it
    sys.path.insert(0, "/workspace")
    while size := int.from_bytes(jobs.read(4), "big"):
        path, keep, params, code, *env = unpack(jobs.read(size))
        set_environment(env)
        if not keep:
            jobs.close()
        status = _run(module, os.fsdecode(path), code, params, bool(keep))
        if not keep or os.getpid() != pid:  # a forked child that ran off the end
            _leave(module, status, last_known)
            if os.getpid() == pid:  # sooner than the kernel could say, which first frees all our memory
                say_done(status)
            os._exit(status)
        _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
        _flush(sys.stdout, sys.stderr)
        say_done(status)
    del harness
    os._exit(0)


def _run(module: ModuleType, path: str, code: bytes, params: bytes, keep: bool) -> int:
    pid = os.getpid()
    # A child that multiprocessing spawns loads the code under this name, and so finds its functions.
    module.__name__ = "__mp_main__" if params else "__main__"
    sys.modules["__main__"] = sys.modules[module.__name__] = module
    namespace = vars(module)
    namespace.update(__file__=path, __builtins__=sys.modules["builtins"])
    sys.argv = [path]
    if keep:  # no file holds this code, and tracebacks want its lines
        _standard("linecache").cache[path] = (len(code), None, code.decode(errors="replace").splitlines(True), path)
    elif path.startswith("/workspace/"):
        sys.path[0] = os.path.dirname(path)
    try:
        _signal.signal(_signal.SIGINT, _signal.default_int_handler)
        if keep:
            sys.modules["glovebox_installs"].refresh()
        value = _evaluate(code, path, namespace)
        if params:
            result = glovebox_params.call_main(namespace, params, _standard("json"))
            if len(result) > LARGEST_REPORT:
                raise ValueError(f"main() returned over {LARGEST_REPORT >> 20} MiB of JSON; write a file instead")
        if os.getpid() == pid:
            if params:
                _report("result", result)
            elif value is not None:
                display.show_value(value, _emit)
        return 0
    except BaseException as error:
        if isinstance(error, SystemExit) and not params:
            return _exit_status(error.code)
        _fail(error, os.getpid() == pid)
        return 1


def _evaluate(code: bytes, path: str, namespace: dict[str, Any]) -> object:
    import _ast  # slow enough to keep out of the init

    tree: Any = compile(code, path, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
    body = compile(tree, path, "exec", dont_inherit=True)
    final = last and compile(_ast.Expression(last.value), path, "eval", dont_inherit=True)
    exec(body, namespace)
    return eval(final, namespace) if final else None


def _exit_status(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


def _fail(error: BaseException, report: bool) -> None:
    parts = _standard("traceback").format_exception(type(error), error, error.__traceback__)
    parts = [part for part in parts if "/.glovebox/" not in part.partition("\n")[0]]
    if parts[0].startswith("Traceback") and not any(", in " in part.partition("\n")[0] for part in parts):
        del parts[0]  # every frame was ours, as for a syntax error
    text = "".join(parts)
    for folder in OWN_FOLDERS:
        text = text.replace(f'File "{folder}', 'File "')
    if report:
        try:
            message = str(error)
        except Exception:
            message = ""
        fields = {"type": type(error).__name__, "message": message[:16384], "traceback": text[-16384:]}
        _report("error", _standard("json").dumps(fields))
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


def _leave(main: ModuleType, status: int, last_known: str) -> None:
    """Does what a script can observe of Python's exit.

    The rest, taking every imported module apart, is most of a pooled run's time.
    """
    if _thread._count():
        sys.exit(status)  # only the real thing can join some threads and stop others
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    if "atexit" in sys.modules:
        sys.modules["atexit"]._run_exitfuncs()
    _flush(sys.stdout, sys.stderr)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    # Data goes first, and newest first, so that destructors still find the modules and functions they use.
    for module in (main, *_own_modules(last_known)):
        names = vars(module)
        for name in reversed(list(names)):
            if not (name.startswith("__") or callable(names[name]) or isinstance(names[name], type(sys))):
                names[name] = None
    _flush(*(item for item in gc.get_objects() if issubclass(type(item), io._io._IOBase)))  # type: ignore[attr-defined]
    gc.collect()


def _own_modules(last_known: str) -> list[ModuleType]:
    """Looks only at those imported after that one: touching the others would copy the pages that they share with the init."""
    modules = []
    for name, module in reversed(sys.modules.items()):
        if name == last_known:
            break
        if type(module) is type(sys):  # only plain modules: asking a lazy one for its names would load it
            modules.append(module)
    return [module for module in reversed(modules) if str(vars(module).get("__file__")).startswith("/workspace/")]


if __name__ == "__main__":  # a fresh interpreter, for variables that Python reads only as it starts
    __import__("glovebox_installs")
    del sys.path[0], _system_path[0]
    prepare(sys.argv[1], [])
    serve()
