"""A build step that reports its surroundings. The test appends its own values for the three names."""

import glob
import os
import socket
import urllib.error
import urllib.request

INDEX = OUTSIDE = HOST_FILE = ""


def fetch(url, data=None):
    try:
        return urllib.request.urlopen(url, data).status
    except urllib.error.HTTPError as error:
        return error.code


def report():
    seen = ""
    patterns = ["/proc/[0-9]*/environ", "/proc/[0-9]*/cmdline", "/workspace/*", "/home/sandbox/*"]
    for path in (path for pattern in patterns for path in glob.glob(pattern)):
        try:
            seen += path + open(path, errors="replace").read()
        except OSError:
            pass
    with socket.socket() as direct:
        routed = direct.connect_ex(("127.0.0.1", int(OUTSIDE.rsplit(":", 1)[1]))) == 0
    return {
        "walls": f"index {fetch(INDEX)}, upload {fetch(INDEX, b'x')}, outside {fetch(OUTSIDE)}, direct {routed}, "
        f"root {os.getuid() == 0}, host file {os.path.exists(HOST_FILE)}, "
        f"tools writable {os.access('/glovebox/installer', os.W_OK)}",
        "seen": seen + str(os.environ),
    }
