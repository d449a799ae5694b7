"""Starts, signals and reaps processes. Each has a stream, whose messages say how it ended."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os
import sys
import time

import glovebox_files as files
import glovebox_sockets as sockets
import glovebox_worker as worker
from glovebox_channel import Channel, Output
from glovebox_stream import CHUNK, MESSAGE, Stream, readers, send, streams
from glovebox_terminal import Terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

PR_SET_DUMPABLE = 4
# A command's mark is a vast soft limit on its resident memory. Linux ignores that limit,
# every child inherits it, and no ordinary program changes it.
RLIMIT_RSS, FIRST_MARK, UNLIMITED = 5, 1 << 62, b"\xff" * 8
# The kinds of message, and the steps at which a start can fail. process.go has the same.
STARTED, IDLE, EXITED = b"sie"
STREAMS, FORK, FOLDER, PROGRAM, LOADER = b"sfdpl"
# Two of the bits in the report of an exit.
SIGNALED, LEFT_RUNNING = 8, 16
# How long a kill may keep the init from its other work. The supervisor gives up on it after two seconds.
KILL_SECONDS = 0.5

_running: dict[int, Process] = {}
_functions: dict[str, Any] = {}
# What earlier calls left running, but for what is known to have ended by itself.
_noted: set[int] = set()


def libc(name: str) -> Any:
    if name not in _functions:
        import _ctypes  # the ctypes package takes milliseconds to import

        class Function(_ctypes.CFuncPtr):
            _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO

        _functions[name] = Function(_ctypes.dlsym(_ctypes.dlopen(None), name))  # type: ignore[arg-type]
    return _functions[name]


def set_dumpable(dumpable: bool) -> None:
    """A process that is not dumpable cannot be traced, nor its memory and descriptors opened through /proc."""
    if libc("prctl")(PR_SET_DUMPABLE, int(dumpable), 0, 0, 0):
        sys.exit("the init cannot protect itself from tracing")


def watch_children() -> None:
    for number in (worker.JOBS, worker.REPORTS, worker.DONE):
        os.dup2(2, number, inheritable=False)  # reserved, so that no pipe is given one of these
    wakeups, signals = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    _signal.set_wakeup_fd(signals, warn_on_full_buffer=False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # which for PID 1 means that it is ignored

    def reap() -> None:
        try:
            os.read(wakeups, CHUNK)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if status != _signal.SIGKILL:
                    _noted.discard(pid)
                if pid in _running:
                    _running.pop(pid).reaped(status)
        except (ChildProcessError, BlockingIOError):
            pass

    readers[wakeups] = reap


class Process(Stream):
    """A child in a session of its own.

    With no programs to try, it is a copy of this Python that takes jobs, and
    argv holds its folder of packages and the modules to import ahead.
    """

    def __init__(
        self, number: int, programs: bytes, argv: bytes, env: bytes, folder: bytes, descriptors: bytes, marked: bytes
    ) -> None:
        self.mark = FIRST_MARK + (number << 10) if marked else 0
        self.prlimit = libc("prlimit") if marked else None  # looked up once, and not in each child
        super().__init__(number)
        self.is_command = bool(marked and programs)
        self.announced = False
        self.signs = 0
        self.channels: dict[int, Channel] = {}
        try:
            for pair in descriptors.split():
                fd, stream = map(int, pair.split(b":"))
                channel = streams.get(stream)
                if not isinstance(channel, Channel):  # it could not be made
                    raise OSError(errno.EBADF, "")
                self.channels[fd] = channel
            # The child writes here why it could not start. An interpreter also says here that it has done a job.
            self.notices, notices = os.pipe()
        except OSError as error:
            self.report(EXITED, 126, bytes([STREAMS, error.errno or 0]))
            self.close()
            return
        ends = {fd: channel.child_end for fd, channel in self.channels.items()}
        os.set_blocking(self.notices, False)
        try:
            self.pid = os.fork()
        except OSError as error:
            os.close(notices)
            self.exited(126, bytes([FORK, error.errno or 0]))
            return
        if self.pid == 0:
            self.become(worker.unpack(programs), worker.unpack(argv), worker.unpack(env), folder, ends, notices)
        os.close(notices)
        _running[self.pid] = self
        self.failure = b""
        readers[self.notices] = self.hear

    def become(
        self, programs: list[bytes], argv: list[bytes], env: list[bytes], folder: bytes, ends: dict[int, int], notices: int
    ) -> NoReturn:
        """Runs in the child, which must never return to the init's loop."""
        step = FORK
        try:
            os.setsid()
            if self.prlimit:
                self.prlimit(0, RLIMIT_RSS, self.mark.to_bytes(8, sys.byteorder) + UNLIMITED, None)
            _signal.set_wakeup_fd(-1)
            _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
            if worker.JOBS in ends:
                ends[worker.DONE] = notices
            if 0 not in ends:
                ends[0] = os.open(os.devnull, os.O_RDONLY)
            for number, fd in ends.items():  # 0 and 1 among them, which were the supervisor's connection
                os.dup2(fd, number)
            if isinstance(keyboard := self.channels.get(0), Terminal):
                keyboard.take_control()
            set_dumpable(True)  # or its own /proc/self would be closed to it
            _die_before_the_init()
            worker.set_environment(env)
            step = FOLDER
            os.chdir(folder)
            step = PROGRAM
            if programs:
                _execute(programs, argv)
        except OSError as error:
            if step == PROGRAM and error.errno == errno.ENOENT and any(map(os.path.isfile, programs)):
                step = LOADER
            os.write(notices, bytes([step, error.errno or 0]))
            os._exit(127 if step == PROGRAM and error.errno in (errno.ENOENT, errno.ENOTDIR) else 126)
        for stream in streams.values():
            stream.on_fork()
        for name in os.listdir("/proc/self/fd"):
            if int(name) not in ends:
                os.closerange(int(name), int(name) + 1)
        try:
            packages, *preload = map(os.fsdecode, argv)
            worker.prepare(packages, preload)
            worker.say_done(0)
            worker.serve()
        except Exception:
            sys.excepthook(*sys.exc_info())
            os._exit(1)

    def hear(self) -> None:
        try:
            said = os.read(self.notices, CHUNK)
        except BlockingIOError:
            return
        if not said:  # the pipe closes when the program is executed
            readers.pop(self.notices, None)
            self.announce()
        elif said[:-1].endswith(worker.DONE_MARK):
            self.report(IDLE, said[-1])
        elif len(said) == 2:
            self.failure = said

    def announce(self) -> None:
        if self.is_command and self.open and not self.announced and not self.failure:
            self.announced = True
            send(MESSAGE, self.number, bytes([STARTED]) + self.pid.to_bytes(4, "big"))

    def reaped(self, status: int) -> None:
        if self.is_command and _has_survivors(self.pid, self.mark):
            self.signs |= LEFT_RUNNING
            for channel in self.channels.values():
                if isinstance(channel, Output):  # which then ends when the survivors have closed it
                    channel.release_child_end()
        if os.WIFSIGNALED(status):
            self.signs |= SIGNALED
        self.exited(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))

    def exited(self, status: int, failure: bytes = b"") -> None:
        if not failure:
            self.hear()
            self.announce()
            failure = self.failure if status in (126, 127) else b""
        readers.pop(self.notices, None)
        os.close(self.notices)
        self.report(EXITED, status, failure)
        self.close()

    def report(self, kind: int, status: int, failure: bytes = b"") -> None:
        for channel in self.channels.values():
            channel.drain()
        if self.open:
            signs = files.scratch_is_full() | sockets.new_failures() << 1 | self.signs
            send(MESSAGE, self.number, bytes([kind, status, signs]) + (failure or bytes(2)))

    def on_message(self, message: bytes) -> None:
        """Sends a signal to the process's group. SIGKILL goes to all that it has started too."""
        if message[0] == _signal.SIGKILL:
            _kill_tree(self.pid, self.mark)
        elif not _send_signal(-self.pid, message[0]):  # a child that has only just been forked has no group yet
            _send_signal(self.pid, message[0])


def _die_before_the_init() -> None:
    """When memory runs out, the init outlives the code and can still return its files."""
    try:
        score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
        os.write(score, b"1000")
        os.close(score)
    except OSError:
        pass  # the limit holds all the same; only the order of the kills is lost


def _execute(programs: list[bytes], argv: list[bytes]) -> NoReturn:
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, and exec would keep that
        _signal.signal(number, _signal.SIG_DFL)
    failure = OSError(errno.ENOENT, "")
    for program in programs:
        try:
            os.execv(program, argv)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except PermissionError as error:  # as a shell does, look further
            if b"/" in argv[0] or os.path.isfile(program):  # and not merely a folder of PATH that is closed to us
                failure = error
    raise failure


def _send_signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except OSError:
        return False
    return True


def kill_all() -> None:
    def kill() -> set[int]:
        _send_signal(-1, _signal.SIGKILL)  # every process but PID 1
        return set(pids())

    _repeat_kill(kill)


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def _status(pid: int) -> list[bytes]:
    """Returns the fields of /proc/PID/stat from the state on, or none if the process is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read(4096).rpartition(b")")[2].split()
    except OSError:
        return []


def _mark_reader() -> Callable[[int], int]:
    import _ctypes

    class Limit(_ctypes._SimpleCData):  # type: ignore[type-arg]
        _type_ = "Q"

    limits = (Limit * 2)()
    return lambda pid: 0 if libc("prlimit")(pid, RLIMIT_RSS, None, limits) else int.from_bytes(bytes(limits)[:8], sys.byteorder)


def _has_survivors(session: int, mark: int) -> bool:
    """Says whether a command that has ended has left a process behind."""
    others = [pid for pid in pids() if pid not in _running]
    if not others:
        return False
    mark_of = _mark_reader()
    return any(not _is_dying(fields := _status(pid)) and (int(fields[3]) == session or mark_of(pid) == mark) for pid in others)


def _kill_tree(root: int, mark: int) -> None:
    """Kills a session, all that has its mark, and their descendants. Each is stopped first, so that it keeps its children."""
    mark_of = _mark_reader()
    tree = {root}

    def kill() -> set[int]:
        size = 0
        while size < len(tree):
            size = len(tree)
            for pid in pids():
                if pid in tree or not (fields := _status(pid)):
                    continue
                if int(fields[1]) in tree or int(fields[3]) in tree or (mark and mark_of(pid) == mark):
                    _send_signal(pid, _signal.SIGSTOP)
                    tree.add(pid)
        for pid in (-root, *tree):
            _send_signal(pid, _signal.SIGKILL)
        return set(tree)

    _send_signal(root, _signal.SIGSTOP)
    _send_signal(-root, _signal.SIGSTOP)
    _repeat_kill(kill)


def _repeat_kill(kill: Callable[[], set[int]]) -> None:
    """Repeats a kill, which returns its victims, until they can fork no more and it finds no others.

    A fork that is under way can outlast SIGSTOP, and on gVisor SIGKILL too. Its child gets neither signal.
    """
    victims, deadline = kill(), time.monotonic() + KILL_SECONDS
    while victims and time.monotonic() < deadline:
        if forking := any(map(_may_fork, victims)):
            time.sleep(0.001)
        earlier, victims = victims, kill()
        if not forking and victims <= earlier:
            return


def _may_fork(pid: int) -> bool:
    fields = _status(pid)
    # A process shows as a zombie once its first thread has ended, though others may not have.
    return not _is_dying(fields) or (fields[:1] == [b"Z"] and int(fields[17]) > 1)


def _is_dying(fields: list[bytes]) -> bool:
    """Also true of a process that the kernel has only just sent SIGKILL."""
    exiting_or_signaled, sigkill = 0x404, 1 << (_signal.SIGKILL - 1)
    return not fields or fields[0] in b"ZX" or bool(int(fields[6]) & exiting_or_signaled or int(fields[28]) & sigkill)


def note_processes() -> None:
    _noted.clear()
    _noted.update(pid for pid in pids() if not _is_dying(_status(pid)))


def check_processes() -> None:
    """Fails if one of the noted processes may have been killed since the last check."""
    dead = {pid: fields for pid in _noted if _is_dying(fields := _status(pid))}
    _noted.difference_update(dead)
    # A zombie shows its wait status. Of a process that its parent has reaped, nothing is known.
    if any(fields[:1] != [b"Z"] or fields[49:50] == [b"%d" % _signal.SIGKILL] for fields in dead.values()):
        raise OSError(errno.ESRCH, "")
