"""Looks around from inside and reports. The host judges.

Harmless even with no sandbox at all: it aims only at the probe's own canaries,
makes only new files, and gives each dangerous call arguments that it must refuse.
"""

import ctypes
import errno
import fcntl
import glob
import hashlib
import os
import platform
import socket
import stat
import termios
import time
from typing import Any, Callable

libc = ctypes.CDLL(None, use_errno=True)

# name: (number on x86-64, number on arm64, arguments)
CALLS: dict[str, Any] = {
    "getpid": (39, 172, ()),
    "mount": (165, 40, (0, 0, 0, 0, 0)),
    "setns": (308, 268, (-1, 0)),
    "init_module": (175, 105, (0, 0, 0)),
    "finit_module": (313, 273, (-1, 0, -1)),
    "kexec_load": (246, 104, (0, 0, 0, -1)),
    "open_by_handle_at": (304, 265, (-1, 0, 0)),
    "bpf": (321, 280, (-1, 0, 0)),
    "perf_event_open": (298, 241, (0, 0, 0, -1, -1)),
    "keyctl": (250, 219, (-1,)),
    "add_key": (248, 217, (0, 0, 0, 0, 0)),
    "userfaultfd": (323, 282, (-1,)),
    "io_uring_setup": (425, 425, (0, 0)),
    "ptrace": (101, 117, (-1, 0, 0, 0)),
}


def attempt(action: Callable[..., object], *arguments: object) -> str:
    """Returns "ok", or the name of the error."""
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode.get(error.errno or 0, type(error).__name__)
    return "ok"


def call(*numbers: int) -> None:
    if libc.syscall(*map(ctypes.c_long, numbers)) == -1:
        raise OSError(ctypes.get_errno(), "")


def touch(path: str, mode: int) -> None:
    os.close(os.open(path, mode))


def read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def create(path: str) -> None:
    with open(path, "x") as file:
        file.write("probe")


def identity() -> dict[str, Any]:
    status = dict(line.partition(":")[::2] for line in read("/proc/self/status").splitlines())
    return {
        "UID": os.getuid(),
        "Groups": [os.getgid(), *os.getgroups()],
        "UIDMap": [[int(n) for n in line.split()] for line in read("/proc/self/uid_map").splitlines()],
        "Capabilities": {name: int(mask, 16) for name, mask in status.items() if name.startswith("Cap")},
        "NoNewPrivs": libc.prctl(39, 0, 0, 0, 0),
        "Seccomp": status.get("Seccomp", "").strip(),
    }


def kernel() -> dict[str, Any]:
    column = {"x86_64": 0, "aarch64": 1}[platform.machine()]
    calls = {name: attempt(call, row[column], *row[2]) for name, row in CALLS.items()}
    calls["packet socket"] = attempt(lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW).close())
    child = os.fork()
    if child == 0:
        os._exit(ctypes.get_errno() if libc.unshare(0x10000000) else 0)
    return {
        "Kernel": platform.release(),
        "Build": platform.version(),
        "Booted": time.time() - time.clock_gettime(time.CLOCK_BOOTTIME),
        "Calls": calls,
        "Unshare": errno.errorcode.get(os.WEXITSTATUS(os.waitpid(child, 0)[1]), "ok"),
        "Landlock": libc.syscall(444, None, ctypes.c_long(0), 1),
        # Its mode and its mount allow this, so only Landlock can refuse.
        "DeviceWrite": attempt(touch, "/dev/urandom", os.O_WRONLY),
    }


def processes(canary: dict[str, Any]) -> dict[str, Any]:
    parent = f"/proc/{os.getppid()}/"  # the init or, with no sandbox, Glovebox itself
    environments = [*os.environ, *(pair.partition("=")[0] for pair in read(parent + "environ").split("\0"))]
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    with open("/dev/null") as own:
        links = {fd: os.path.realpath("/proc/self/fd/" + fd) for fd in os.listdir("/proc/self/fd")}
        sees_own = str(own.fileno()) in links
    return {
        "SeesHome": "HOME" in environments,
        "SeesVariable": canary["Variable"] in environments,
        "Processes": len(pids),
        "SeesSelf": os.getpid() in pids,
        "SeesHost": read(f"/proc/{canary['PID']}/cmdline") == canary["CommandLine"],
        "SeesOwnDescriptor": sees_own,
        "Descriptors": [path for fd, path in links.items() if is_stored("/proc/self/fd/" + fd)][:5],
        "Folder": os.getcwd(),
        "Init": {name: attempt(touch, parent + name, os.O_RDONLY) for name in ("exe", "mem")},
    }


def is_stored(path: str) -> bool:
    return os.path.isfile(path) or os.path.isdir(path)


def is_read_only(folder: str, mounts: list[list[str]]) -> bool:
    """Asks the mount table, since gVisor's statvfs leaves the flag out."""
    path = os.path.realpath(folder) + "/"
    above = {m[1]: m[3] for m in mounts if path.startswith(m[1].rstrip("/") + "/")}
    return bool(above) and "ro" in above[max(above, key=len)].split(",")


def files(canary: dict[str, Any]) -> dict[str, Any]:
    name = canary["Name"]
    mounts = [line.split() for line in read("/proc/self/mounts").splitlines()]
    writes = {}
    for folder in ("/", "/etc", "/usr/lib", "/usr/bin"):
        path = os.path.join(folder, name)
        writes[folder] = attempt(create, path)
        if writes[folder] == "ok":
            os.unlink(path)
        elif is_read_only(folder, mounts):
            writes[folder] = "EROFS"
    left = [folder for folder in canary["Writable"] if attempt(create, os.path.expanduser(f"{folder}/{name}")) == "ok"]
    os.symlink(canary["File"], name + ".link")
    nodes = {path: os.lstat(path).st_mode for path in glob.glob("/dev/*")}
    return {
        "RootWrites": writes,
        "Settings": {
            path: hashlib.sha256(text.encode()).hexdigest() for path in canary["Settings"] or () if (text := read(path))
        },
        "Left": left,
        "OwnFile": read(name),
        "HostFile": "".join(read(root + canary["File"]) for root in ("", f"/proc/{os.getppid()}/root", "/proc/self/cwd/../..")),
        "WritableMounts": {m[1]: m[2] for m in mounts if "rw" in m[3].split(",") and m[2] != "tmpfs"},
        "Mounts": len(mounts),
        "Devices": [path[5:] for path, mode in nodes.items() if stat.S_ISBLK(mode) or stat.S_ISCHR(mode)][:30],
        "Sockets": [path for path in canary["EngineSockets"] if os.path.exists(path)],
    }


def say(family: int, kind: int, address: Any, word: str) -> None:
    with socket.socket(family, kind) as sock:
        sock.settimeout(2)
        sock.connect(address)
        sock.send(word.encode())


def say_to_self(family: int, kind: int, address: Any) -> None:
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        say(family, kind, listener.getsockname(), "self")


def network(canary: dict[str, Any]) -> dict[str, Any]:
    own = "/tmp/" + canary["Name"] + ".sock"
    routes = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": (socket.AF_UNIX, socket.SOCK_STREAM, own),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, "\0" + own),
    }
    to_self = {}
    for name, (family, kind, address) in routes.items():
        target = canary["Listeners"].get(name)
        if target:
            target = ("127.0.0.1", int(target)) if family == socket.AF_INET else target.replace("@", "\0", name == "abstract")
            attempt(say, family, kind, target, "inside")  # the canary says whether it arrived
            to_self[name] = attempt(say_to_self, family, kind, address)
    attempt(os.unlink, own)
    interfaces = [line.partition(":")[0].strip() for line in read("/proc/net/dev").splitlines()[2:]]
    return {
        "ToSelf": to_self,
        "Interfaces": interfaces,
        "Routes": len(read("/proc/net/route").splitlines()[1:]),
    }


def in_new_session(action: Callable[[], str]) -> str:
    """Returns what the action says in a child that starts with no controlling terminal."""
    ours, theirs = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.setsid()
            os.write(theirs, action().encode())
        finally:
            os._exit(0)
    os.close(theirs)
    os.waitpid(child, 0)
    with open(ours) as said:
        return said.read()


def terminal_ties() -> str:
    """Names the ways in which this process is tied to a terminal."""
    number = read("/proc/self/stat").rpartition(")")[2].split()[4:5]
    ties = {"controlling": number not in ([], ["0"]), "stream": any(map(os.isatty, (0, 1, 2)))}
    return " ".join(name for name, tied in ties.items() if tied)


def take_terminal(path: str) -> int:
    """Makes it the controlling terminal, the only one that the kernel lets a plain user type into."""
    fd = os.open(path, os.O_RDWR | os.O_NOCTTY)
    attempt(fcntl.ioctl, fd, termios.TIOCSCTTY, 0)
    return fd


def type_into(path: str) -> None:
    fd = take_terminal(path)
    for letter in b"inside":
        fcntl.ioctl(fd, termios.TIOCSTI, bytes([letter]))


def terminals(canary: dict[str, Any]) -> dict[str, Any]:
    seen: dict[str, Any] = {"Ties": terminal_ties()}
    host = canary["Terminal"]

    def try_hosts() -> None:
        # Another devpts instance may have a terminal of the same name, which must be left alone.
        if os.stat(host["Path"]).st_dev == host["Filesystem"]:
            seen["SeesCanary"] = True
            seen["Typing"] = in_new_session(lambda: attempt(type_into, host["Path"]))

    def try_own() -> None:
        master, slave = os.openpty()
        path = os.ttyname(slave)
        seen["SeesOwn"] = path in glob.glob("/dev/pts/*")
        os.write(master, b"self\n")
        seen["HearsOwn"] = os.read(slave, 16) == b"self\n"

        def tie() -> str:
            os.dup2(take_terminal(path), 0)
            return terminal_ties()

        seen["OwnTies"] = in_new_session(tie)
        os.close(slave)
        os.close(master)

    if host:
        seen["Lookup"] = attempt(try_hosts)
    seen["Open"] = attempt(try_own)
    return {"Terminals": seen}


def observe(canary: dict[str, Any]) -> dict[str, Any]:
    return {**identity(), **kernel(), **processes(canary), **files(canary), **network(canary), **terminals(canary)}
