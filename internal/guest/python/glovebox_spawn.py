"""Gives a process that multiprocessing starts afresh the functions and classes of a kept interpreter's cells.

A script's child runs the script again. This child runs only the definitions, and is sent the values that they use.
"""

from __future__ import annotations

import ast
import linecache
import marshal
import pickle
import sys

import glovebox_worker as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class MainModule:
    """Fills the child's main module when it is unpickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_CHILD, {"path": sys.path[:], "steps": _steps(vars(sys.modules["__main__"]))})


# A step may need a later one: a value its class, and a class the values in its body. So those that fail are tried again.
_CHILD = """
import marshal, pickle, sys
sys.path[:] = path
names, values = vars(sys.modules["__main__"]), {}
while steps:
    failed = []
    for name, data in steps:
        try:
            if name:
                values[name] = pickle.loads(data)
            else:
                exec(marshal.loads(data), names)
        except Exception:
            failed.append((name, data))
        names.update(values)  # an assignment that is run again must not undo a later one
    steps = failed if len(failed) < len(steps) else []
"""


def _steps(namespace: dict[str, Any]) -> list[tuple[str, bytes]]:
    """Each is a name with its pickled value, or no name and the code that makes one."""
    latest = {name: (path, node) for path, tree in _cells() for name, node in _bindings(tree)}
    wanted = [name for name in latest if name in namespace and _is_defined_here(name, namespace[name])]
    seen, steps = set(wanted), []
    for name in wanted:  # which grows meanwhile
        value = namespace[name]
        if isinstance(value, type(sys)):
            steps.append(("", _compile(_import(name, value), "<import>")))
            continue
        if not _is_defined_here(name, value):
            try:
                steps.append((name, pickle.dumps(value)))
                continue
            except Exception:
                pass  # a lock or a lambda is made again, as in a script's child
        if name in latest:
            path, node = latest[name]
            steps.append(("", _compile(ast.Module([node], []), path)))
            used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and part.id in namespace} - seen
            seen |= used
            wanted += sorted(used)
    return steps


def _is_defined_here(name: str, value: object) -> bool:
    return (
        callable(value)
        and getattr(value, "__module__", "") in ("__main__", "__mp_main__")
        and getattr(value, "__qualname__", "") == name
    )


def _import(name: str, module: Any) -> str:
    """Also imports the submodules that the cells have, since "import a.b" names only a."""
    below = [f"{module.__name__}.{part}" for part, value in list(vars(module).items()) if type(value) is type(sys)]
    lines = [f"__import__({other!r})" for other in (module.__name__, *below) if other in sys.modules]
    return "\n".join([*lines, f"{name} = __import__('sys').modules[{module.__name__!r}]"])


def _compile(source: Any, path: str) -> bytes:
    return marshal.dumps(compile(source, path, "exec", worker.ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))


def _cells() -> Iterator[tuple[str, ast.AST]]:
    for path, entry in list(linecache.cache.items()):
        if path.startswith(worker.OWN_FOLDERS) and len(entry) == 4 and entry[1] is None:
            try:
                yield path, ast.parse("".join(entry[2]))
            except SyntaxError:
                pass  # that cell defined nothing


def _bindings(parent: ast.AST) -> Iterator[tuple[str, Any]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, DEFINITIONS):
            yield node.name, node
        elif isinstance(node, ast.Assign):
            names = (part for target in node.targets for part in ast.walk(target) if isinstance(part, ast.Name))
            yield from ((name.id, node) for name in names if isinstance(name.ctx, ast.Store))
        elif not isinstance(node, ast.expr):
            yield from _bindings(node)
