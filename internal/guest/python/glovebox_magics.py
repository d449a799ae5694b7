"""The few of IPython's magics that models reach for. magics.go turns each into a call of run."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import time

import glovebox_worker as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

PLACEHOLDER = re.compile(r"\{\{|\}\}|\$\$|\{([^{}]+)\}|\$([A-Za-z_]\w*)")


class UsageError(Exception):
    __module__ = "builtins"  # so that a traceback names it alone


def run(frame: FrameType, name: str, line: str, *body: str) -> object:
    if name == "%time":
        return _time(frame, line)
    if name not in MAGICS:
        known = ", ".join(sorted(name for name in (*MAGICS, "%time") if name[0] == "%"))
        raise UsageError(f"the magic {name} is not available here; there are !command, {known}")
    return MAGICS[name](_expand(frame, line), *body)


def _expand(frame: FrameType, line: str) -> str:
    """Puts in the values of {expression} and $name. If one is not Python's, all are the shell's."""

    def value(match: re.Match[str]) -> str:
        if match[2] and line.count("'", match.end()) % 2:  # quoted, as in awk's programs
            return match[0]
        expression = match[1] or match[2]
        return str(eval(expression, frame.f_globals, frame.f_locals)) if expression else match[0][0]

    try:
        return PLACEHOLDER.sub(value, line)
    except Exception:
        return line


def _shell(command: str) -> None:
    subprocess.run([shutil.which("bash") or "sh", "-c", command], stdin=subprocess.DEVNULL)


class Lines(list):  # type: ignore[type-arg]
    """A command's output, with the short names that IPython gives its other forms."""

    l = property(list)  # noqa: E741
    n = property("\n".join)
    s = property(" ".join)


def _shell_lines(command: str) -> list[str]:
    argv = [shutil.which("bash") or "sh", "-c", command]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return Lines(done.stdout.decode(errors="replace").splitlines())


def _script(shell: str) -> Callable[[str, str], None]:
    def run_script(line: str, body: str) -> None:
        if status := subprocess.run([shell, *shlex.split(line)], input=body.encode()).returncode:
            raise subprocess.CalledProcessError(status, shell)

    return run_script


def _pip(line: str) -> None:
    if not line.startswith("install"):
        _shell(f"{shlex.quote(sys.executable)} -m pip {line}")
    elif worker.kept:  # the supervisor has run the installer. A single run has the packages from its start.
        worker.standard("glovebox_packages").adopt()


def _matplotlib(_: str) -> None:
    """As with the inline backend, open figures are shown when the cell ends."""
    show = worker.standard("glovebox_libraries").show_figures
    if show not in worker.after_code:
        worker.after_code.append(show)


def _cd(line: str) -> None:
    os.chdir(os.path.expanduser(line.strip("'\"") or "~"))
    print(os.getcwd())


def _env(line: str) -> object:
    name, separator, value = line.partition("=" if "=" in line else " ")
    if not separator:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name.strip()] = value.strip()
    print(f"env: {name.strip()}={value.strip()}")
    return None


def _stopwatch() -> Callable[[], None]:
    wall, cpu = time.perf_counter(), time.process_time()
    return lambda: print(f"CPU times: total: {time.process_time() - cpu:.3g} s\nWall time: {time.perf_counter() - wall:.3g} s")


def _time(frame: FrameType, statement: str) -> object:
    try:
        code = compile(statement, "<timed>", "eval", dont_inherit=True)
    except SyntaxError:
        code = compile(statement, "<timed>", "exec", dont_inherit=True)
    stop = _stopwatch()
    value = eval(code, frame.f_globals, frame.f_locals)
    stop()
    return value


def _time_cell(_: str) -> None:
    stop = _stopwatch()

    def finish() -> None:
        worker.after_code.remove(finish)
        stop()

    worker.after_code.append(finish)


def _write_file(line: str, body: str) -> None:
    words = shlex.split(line)
    append = words[:1] in (["-a"], ["--append"])
    if len(words) != 1 + append:
        raise UsageError("write %%writefile [-a] NAME")
    path = os.path.expanduser(words[-1])
    print(("Appending to" if append else "Overwriting") if os.path.exists(path) else "Writing", words[-1])
    with open(path, "a" if append else "w", encoding="utf-8") as file:
        file.write(body)


MAGICS: dict[str, Callable[..., object]] = {
    "!": _shell,
    "!!": _shell_lines,
    "%cd": _cd,
    "%env": _env,
    "%ls": lambda line: _shell("ls " + line),
    "%matplotlib": _matplotlib,
    "%pip": _pip,
    "%pwd": lambda _: os.getcwd(),
    "%%bash": _script("bash"),
    "%%sh": _script("sh"),
    "%%time": _time_cell,
    "%%writefile": _write_file,
}
