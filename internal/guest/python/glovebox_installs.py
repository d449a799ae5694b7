"""Lets a kept interpreter import what has been installed since it started. One-off runs never load this."""

from __future__ import annotations

import os
import site
import sys

from glovebox_worker import HOME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Where uv and pip install, in the order of the search. Another Python version's packages are not found.
_FOLDERS = [
    f"{top}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages" for top in ("/workspace/.venv", HOME + "/.local")
]
USER_SITE = _FOLDERS[-1]
# The time at which each .pth file that has been read was written.
_read: dict[str, int] = {}


def refresh() -> bool:
    """Puts new folders on the path, ahead of the sealed packages and the image's, and says whether the path changed."""
    before = sys.path[:]
    if LateFinder not in sys.meta_path:
        sys.meta_path.append(LateFinder)
    for index, folder in enumerate(_FOLDERS):
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            continue
        if folder not in sys.path:
            later = [*_FOLDERS[index:], "/glovebox/packages", *site.getsitepackages()]
            sys.path.insert(next((at for at, path in enumerate(sys.path) if path in later), len(sys.path)), folder)
        sys.path_importer_cache.pop(folder, None)
        for name in names:
            if name.endswith(".pth") and not name.startswith("."):  # as an editable install leaves
                _read_once(folder, name)
    return sys.path != before


def _read_once(folder: str, name: str) -> None:
    path = f"{folder}/{name}"
    try:
        written = os.stat(path).st_mtime_ns
    except OSError:
        return
    if _read.get(path) != written:
        _read[path] = written
        site.addpackage(folder, name, None)


class LateFinder:
    """Is asked last, so that a cell can install a package and then import it."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        if path is None and refresh():
            return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name)
        return None
