"""Decides whether a script can end without Python's own exit.

That exit takes every imported module apart, which is most of a pooled run's time.
It is skipped only when it would have nothing to finish.
"""

from __future__ import annotations

import _thread
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

# The callbacks of these modules' weak references only tidy their own tables. None is for those written in C.
TIDYING = (None, "weakref", "_weakrefset")


def finish_quickly(own_descriptors: Collection[int], last_module: str) -> bool:
    """Runs the exit handlers, and reports whether that was all there was to do.

    What was there before the code must be frozen, so that the collector lists only what the code made.
    """
    if _thread._count():
        return False
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    if "atexit" in sys.modules:
        sys.modules["atexit"]._run_exitfuncs()
    return not (_thread._count() or _holds_files(own_descriptors) or _loaded_libraries(last_module) or _has_finalizers())


def _holds_files(own: Collection[int]) -> bool:
    """Finds a database or a buffered file whatever holds it, in Python or in C."""
    try:
        return sum(int(name) not in own for name in os.listdir("/proc/self/fd")) > 1  # one is the listing's
    except OSError:
        return True


def _loaded_libraries(last_module: str) -> bool:
    """A library in C can have exit handlers of its own. Those of the standard library have none."""
    for name, module in reversed(sys.modules.items()):
        if name == last_module:  # touching the earlier ones would copy the pages that they share with the init
            break
        path = str(vars(module).get("__file__")) if type(module) is type(sys) else ""  # asking a lazy module would load it
        if path.endswith(".so") and "/lib-dynload/" not in path:
            return True
    return False


def _has_finalizers() -> bool:
    objects = gc.get_objects()
    try:
        kinds = {
            kind
            for kind in set(map(type, objects))
            if hasattr(kind, "__del__") or hasattr(kind, "__callback__") or kind.__module__ == "ctypes"
        }
        return bool(kinds) and any(_is_unfinished(item) for item in objects if type(item) in kinds)
    except Exception:  # these are the code's own types, and can do anything
        return True


def _is_unfinished(item: Any) -> bool:
    kind = type(item)
    if kind.__module__ == "_io":
        return not item.closed
    if kind.__module__ in ("weakref", "builtins") and hasattr(kind, "__callback__"):
        return getattr(item.__callback__, "__module__", None) not in TIDYING
    return True
