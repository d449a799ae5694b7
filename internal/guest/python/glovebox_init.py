"""PID 1 of every sandbox: starts workers, relays their streams and reaps.

The code runs as the same user, but cannot touch this process: PID 1 gets no
signal that it does not handle, and one that is not dumpable cannot be traced.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

import glovebox_files as files
import glovebox_stream as stream
import glovebox_tunnel as tunnel
import glovebox_worker as worker

PR_SET_DUMPABLE = 4

_dumpable = True


def set_dumpable(dumpable: bool) -> None:
    global _dumpable
    if dumpable == _dumpable:
        return
    import _ctypes  # the ctypes package takes milliseconds to import

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL

    if Function(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"))(PR_SET_DUMPABLE, int(dumpable), 0, 0, 0):  # type: ignore[arg-type]
        sys.exit("the init cannot protect itself from tracing")
    _dumpable = dumpable


class Worker:
    """A child that runs code, in a process group of its own."""

    def __init__(self, init: Init, argv: list[bytes], env: list[bytes], takes_jobs: bool) -> None:
        jobs, self.jobs = os.pipe()
        self.done, done = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            _enter({**init.child_ends, worker.JOBS: jobs, worker.DONE: done}, takes_jobs and bool(argv))
            if argv:
                _exec(argv, env)
            worker.prepare(init.packages, init.preload)
            if not takes_jobs:  # started ahead of its first job, and the supervisor waits
                worker.say_done(0)
            worker.serve()
        os.close(jobs)
        os.close(done)
        os.set_blocking(self.jobs, False)
        os.set_blocking(self.done, False)


def _enter(descriptors: dict[int, int], inherit: bool) -> None:
    os.setsid()
    _signal.set_wakeup_fd(-1)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    for number, fd in descriptors.items():
        os.dup2(fd, number, inheritable=inherit or number <= 2)
    os.closerange(3, worker.JOBS)
    os.closerange(worker.DONE + 1, worker.DONE + 2 * tunnel.MOST_OPEN)
    set_dumpable(True)  # or its own /proc/self would be closed to it
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")  # the init outlives it, and can still return files
    except OSError:
        pass  # the limit holds all the same; only the order of the kills is lost
    os.chdir(files.WORKSPACE)


def _exec(argv: list[bytes], env: list[bytes]) -> None:
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, and exec would keep that
        _signal.signal(number, _signal.SIG_DFL)
    worker.set_environment(env)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        print(error, file=sys.stderr)
    os._exit(126)


def _find(program: bytes) -> bytes | None:
    paths = (folder + b"/" + program for folder in os.environb[b"PATH"].split(b":"))
    return next((path for path in paths if os.access(path, os.X_OK)), None)


class Init:
    def __init__(self) -> None:
        self.packages = ""
        self.preload: list[str] = []
        self.workers: dict[bytes, Worker] = {}
        # The worker that the supervisor waits for, and what it was asked.
        self.busy: Worker | None = None
        self.job = 0
        self.keep = True
        self.lost = False  # an interpreter has died between jobs
        self.caps = (0, 0)
        self.before: dict[bytes, tuple[int, ...]] = {}

        for number in (worker.JOBS, worker.REPORTS, worker.DONE):
            os.dup2(2, number)  # reserved, so that no pipe is given one of these
        child_stdin, self.stdin = os.pipe()
        os.set_blocking(self.stdin, False)
        self.child_ends = {0: child_stdin}
        self.outputs = {}
        for number, kind in ((1, "1"), (2, "2"), (worker.REPORTS, "3")):
            ours, self.child_ends[number] = os.pipe()
            os.set_blocking(ours, False)
            self.outputs[ours] = kind
            stream.readers[ours] = lambda fd=ours: self.relay(fd)  # type: ignore[misc]

        self.wakeups, signals = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.set_wakeup_fd(signals, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
        stream.readers[self.wakeups] = self.reap
        stream.readers[0] = self.obey

    def obey(self) -> None:
        kind, channel, payload = stream.receive()
        if kind == "s":
            self.packages, *self.preload = map(os.fsdecode, worker.unpack(payload))
            self.set_up()
        elif kind == "r":
            self.run(channel, worker.unpack(payload))
        elif kind == "0" and payload:
            stream.feed(self.stdin, payload, lambda: stream.send("I"))
        elif kind == "0":
            stream.close(self.stdin)
        elif kind in "ik":
            self.stop(channel, kind == "k")
        elif kind == "p":
            files.put(payload)
        elif kind == "g":
            files.get(payload[8:], int.from_bytes(payload[:8], "big"))
        elif kind == "l":
            files.list_all()
        elif kind == "e":
            stream.send("E")
        elif kind == "n":
            tunnel.listen(channel)
        elif kind == "d":
            tunnel.deliver(channel, payload)
        elif kind == "a":
            tunnel.resume(channel)
        elif kind == "z":
            tunnel.close(channel)

    def set_up(self) -> None:
        """Starts Python's worker. No code but the image's may run while the init is dumpable."""
        if self.packages or self.preload:
            set_dumpable(False)
            self.busy = self.spawn(b"python", [], [], False)
            return
        # This worker loads nothing that could fail, so it gets ready while the files and the job arrive.
        entered, ours = os.pipe()
        self.spawn(b"python", [], [], True)
        os.close(ours)
        set_dumpable(False)
        # It is dumpable, so no code may start until it has closed our descriptors, this pipe among them.
        os.read(entered, 1)
        os.close(entered)
        stream.send("X", bytes([0, True, False]))
        stream.send("E")

    def spawn(self, name: bytes, argv: list[bytes], env: list[bytes], takes_jobs: bool) -> Worker:
        child = self.workers[name] = Worker(self, argv, env, takes_jobs)

        def done() -> None:
            try:
                said = os.read(child.done, stream.CHUNK)
            except BlockingIOError:
                return
            if not said:
                del stream.readers[child.done]
            elif child is self.busy and said[:-1].endswith(worker.DONE_MARK):
                self.finish(said[-1], self.keep)

        stream.readers[child.done] = done
        return child

    def run(self, number: int, fields: list[bytes]) -> None:
        name, keep, count, room, argv_field, env_field, job = fields
        if keep and self.lost:  # the code would start without its variables
            stream.send("!", b"an interpreter died since the last call")
            stream.send("E")
            return
        argv = worker.unpack(argv_field)
        self.before = files.snapshot()
        if name not in self.workers:
            try:
                if argv:
                    program = _find(argv[0])
                    if not program:
                        stream.send("M", argv[0])
                        return
                    argv[0] = program
                self.spawn(name, argv, worker.unpack(env_field), bool(job))
            except OSError as error:
                stream.send("!", f"starting the interpreter: {error}".encode())
                stream.send("E")
                return
        self.busy, self.job, self.keep, self.caps = self.workers[name], number, bool(keep), (int(count), int(room))
        if job:
            stream.feed(self.busy.jobs, len(job).to_bytes(4, "big") + job, lambda: None)

    def stop(self, number: int, kill: bool) -> None:
        if self.busy and number == self.job:
            # A worker that has only just been forked has no group yet.
            for target in (-self.busy.pid, self.busy.pid):
                if _send_signal(target, _signal.SIGKILL if kill else _signal.SIGINT):
                    return

    def relay(self, fd: int) -> None:
        try:
            stream.send(self.outputs[fd], os.read(fd, 16 * stream.CHUNK))  # the most that a pipe can hold
        except BlockingIOError:
            pass

    def reap(self) -> None:
        try:
            os.read(self.wakeups, stream.CHUNK)
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                self.ended(pid, 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
        except (ChildProcessError, BlockingIOError):
            pass

    def ended(self, pid: int, status: int) -> None:
        for name, child in list(self.workers.items()):
            if child.pid == pid:
                del self.workers[name]
                stream.close(child.jobs)
                stream.close(child.done)
                if child is self.busy:
                    self.finish(status, False)
                elif self.keep:
                    self.lost = True
                    stream.send("L")

    def finish(self, status: int, alive: bool) -> None:
        self.busy = None
        if not self.keep:
            _send_signal(-1, _signal.SIGKILL)  # all but PID 1: a stray child must not hold the run open
        for fd in self.outputs:
            self.relay(fd)
        stream.send("X", bytes([status, alive, files.scratch_is_full()]))
        files.collect(self.before, *self.caps)
        stream.send("E")


def _send_signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except ProcessLookupError:
        return False
    return True


def main(bytecode: bytes) -> None:
    # Anywhere else, the kill of all processes would reach the user's own.
    if os.getpid() != 1:
        sys.exit("the init is not PID 1 of a sandbox")
    stream.send("H", bytecode)
    Init()
    stream.loop()
