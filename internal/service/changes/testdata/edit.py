"""Makes a seeded series of changes below the working folder: edit.py SEED COUNT.

The same seed makes the same changes to equal folders. No step follows a link.
"""

import os
import random
import shutil
import stat
import sys

rng = random.Random(sys.argv[1])
NAMES = [b"a", b"b", b"c d", "é".encode(), b"line\nbreak", b"\x1b[2J", b"\xff\xfe", b'"quoted"', b"-x", b"back\\slash", b"tab\t"]


def everything(folder=b"."):
    for name in sorted(os.listdir(folder)):
        yield folder + b"/" + name
        if stat.S_ISDIR(os.lstat(folder + b"/" + name).st_mode):
            yield from everything(folder + b"/" + name)


def pick(test):
    return rng.choice([path for path in everything() if test(os.lstat(path).st_mode)] or [b"./absent"])


def place():
    folders = [b"."] + [path for path in everything() if stat.S_ISDIR(os.lstat(path).st_mode)]
    return rng.choice(folders) + b"/" + rng.choice(NAMES)


def content():
    lines = [b"%d\n" % rng.randrange(9) for _ in range(rng.randrange(12))]
    return b"".join(lines) + rng.choice([b"", b"", b"no end", b"crlf\r\n", b"\0" + rng.randbytes(70), b"\xe9\n"])


def remove(path):
    if stat.S_ISDIR(os.lstat(path).st_mode):
        for inside in [path, *everything(path)]:
            if stat.S_ISDIR(os.lstat(inside).st_mode):
                os.chmod(inside, 0o755)
        shutil.rmtree(path)
    else:
        os.unlink(path)


def cleared():
    path = place()
    if os.path.lexists(path):
        remove(path)
    return path


def write(path, mode):
    with open(path, mode) as file:
        file.write(content())


def in_locked_folder():
    folder = pick(stat.S_ISDIR)
    os.chmod(folder, 0o755)
    write(folder + b"/locked-%d" % rng.randrange(1 << 30), "xb")
    os.chmod(folder, 0o555)


STEPS = [
    lambda: write(cleared(), "xb"),
    lambda: write(place(), "xb"),
    lambda: write(pick(stat.S_ISREG), "ab"),
    lambda: write(pick(stat.S_ISREG), "wb"),
    lambda: os.mkdir(cleared()),
    lambda: os.mkdir(place()),
    lambda: os.symlink(rng.choice(NAMES), cleared()),
    lambda: remove(pick(bool)),
    lambda: os.rename(pick(bool), place()),
    lambda: os.rename(pick(stat.S_ISDIR), place()),
    lambda: os.chmod(pick(stat.S_ISREG), rng.choice([0o600, 0o644, 0o755])),
    lambda: os.chmod(pick(stat.S_ISDIR), rng.choice([0o700, 0o750, 0o755])),
    lambda: os.utime(pick(stat.S_ISREG)),
]
# Root is stopped by no mode outside, as it is inside, and the two would then differ.
if sys.argv[3:] == ["plain"]:
    STEPS.append(in_locked_folder)

os.umask(0o022)
for _ in range(int(sys.argv[2])):
    try:
        rng.choice(STEPS)()
    except (FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError):
        pass
    except OSError as error:
        if error.strerror not in ("Directory not empty", "Invalid argument"):
            raise
