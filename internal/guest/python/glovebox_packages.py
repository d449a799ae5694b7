"""Moves the packages that %pip has had installed to where "pip install --user" puts them."""

from __future__ import annotations

import csv
import importlib
import os
import shutil
import sys

import glovebox_installs as installs
from glovebox_worker import HOME

# harness.go has the same.
INCOMING = HOME + "/.glovebox/incoming"
PROGRAMS = HOME + "/.local/bin"


def adopt() -> None:
    if not os.path.isdir(INCOMING):
        return
    for name in os.listdir(INCOMING):
        if name.endswith(".dist-info"):
            _uninstall(name.partition("-")[0].lower())
    if os.path.isdir(f"{INCOMING}/bin"):
        _merge(f"{INCOMING}/bin", PROGRAMS)
    _merge(INCOMING, installs.USER_SITE)
    installs.refresh()
    importlib.invalidate_caches()


def _uninstall(project: str) -> None:
    """Removes an earlier version, whose files would otherwise mix with the new ones."""
    for name in os.listdir(installs.USER_SITE) if os.path.isdir(installs.USER_SITE) else ():
        folder = f"{installs.USER_SITE}/{name}"
        if not name.endswith(".dist-info") or name.partition("-")[0].lower() != project:
            continue
        if project in sys.modules and not os.path.isdir(f"{INCOMING}/{name}"):
            print(f"{project} has been imported already, and keeps its old version in this interpreter", file=sys.stderr)
        with open(f"{folder}/RECORD", newline="", encoding="utf-8") as record:
            for path in [os.path.join(installs.USER_SITE, row[0]) for row in csv.reader(record) if row]:
                if os.path.isfile(path):
                    os.remove(path)
        shutil.rmtree(folder, ignore_errors=True)


def _merge(source: str, target: str) -> None:
    os.makedirs(target, exist_ok=True)
    for entry in list(os.scandir(source)):
        if entry.is_dir(follow_symlinks=False) and os.path.isdir(f"{target}/{entry.name}"):
            _merge(entry.path, f"{target}/{entry.name}")
        else:
            os.replace(entry.path, f"{target}/{entry.name}")
    os.rmdir(source)
