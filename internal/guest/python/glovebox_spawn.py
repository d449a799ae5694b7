"""Prepares a process that multiprocessing starts afresh, which has no harness.

A script's child runs the script again. A kept interpreter's child is sent the
cells' functions and classes instead, with the globals that they use.
"""

from __future__ import annotations

import _thread
import ast
import contextlib
import enum
import io
import linecache
import marshal
import pickle
import sys
import types

import glovebox_worker as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    # What to do, to which global or attribute of one, and the pickle, bytecode or reason for it.
    Step = tuple[str, str, bytes]


class Preparation:
    """Runs _prepare_child when it is unpickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        steps = list(_Sender().steps()) if worker.kept else []
        call = "__import__('types').FunctionType(__import__('marshal').loads(code), globals())(path, steps)"
        return eval, (call, {"code": marshal.dumps(_prepare_child.__code__), "path": sys.path[:], "steps": steps})


def _prepare_child(path: list[str], steps: list[Step]) -> None:
    """Is sent as bytecode, so it can use nothing of this module."""
    import builtins
    import importlib
    import io
    import marshal
    import pickle
    import sys
    import threading
    import types

    sys.path[:] = path
    names = vars(sys.modules["__main__"])
    vars(builtins).update(display=lambda *objects, **_: print(*objects), __magic__=lambda *_: None)

    class NotSentToThisProcess:
        def __init__(self, reason: str) -> None:
            self.reason = reason

        def fail(self, *_: object, **__: object) -> Any:
            raise RuntimeError(self.reason)

        __getattr__ = __call__ = __enter__ = __exit__ = __iter__ = __getitem__ = __bool__ = __eq__ = __repr__ = fail

    def function(code: bytes, cells: int) -> Any:
        return types.FunctionType(marshal.loads(code), names, closure=tuple(types.CellType() for _ in range(cells)))

    def fill(made: Any, state: tuple[dict[str, Any], list[Any]]) -> None:
        for name, value in state[0].items():
            setattr(made, name, value)
        for cell, value in zip(made.__closure__ or (), state[1]):
            cell.cell_contents = value

    def module(name: str, below: list[str]) -> Any:
        return [importlib.import_module(other) for other in (*below, name)][-1]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return {"function": function, "fill": fill, "module": module, "lock": threading.Lock, "RLock": threading.RLock}[name]

    # A step may need a later one: a value its class, and a class the values in its body. So those that fail are tried again.
    while steps:
        failed = []
        for step in steps:
            kind, name, data = step
            owner, _, attribute = name.partition(".")
            try:
                if kind == "run":
                    exec(marshal.loads(data), names)
                elif kind == "refuse":
                    names[name] = NotSentToThisProcess(data.decode())
                elif attribute:
                    setattr(names[owner], attribute, Unpickler(io.BytesIO(data)).load())
                else:
                    names[name] = Unpickler(io.BytesIO(data)).load()
            except Exception:
                failed.append(step)
        steps = failed if len(failed) < len(steps) else []


class _Helper:
    """Stands in a pickle for one of the child's own functions."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self) -> None:
        pass  # pickle asks only that it can be called


class _Pickler(pickle.Pickler):
    """Also takes modules, locks and the cells' functions, and notes the globals that those use."""

    def __init__(self, file: io.BytesIO, sender: _Sender) -> None:
        super().__init__(file)
        self.sender = sender

    def persistent_id(self, value: object) -> str | None:
        return value.name if isinstance(value, _Helper) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, (_thread.LockType, _thread.RLock)):  # type: ignore[attr-defined,unused-ignore]
            return _Helper(type(value).__name__), ()
        if isinstance(value, types.ModuleType):  # "import a.b" names only a
            below = [f"{value.__name__}.{name}" for name, part in list(vars(value).items()) if type(part) is types.ModuleType]
            return _Helper("module"), (value.__name__, [name for name in below if name in sys.modules])
        if not isinstance(value, types.FunctionType) or value.__globals__ is not self.sender.namespace:
            return NotImplemented
        self.sender.want(value.__code__)
        parts = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        state = {name: getattr(value, name) for name in parts}, cells
        return _Helper("function"), (marshal.dumps(value.__code__), len(cells)), state, None, None, _Helper("fill")


class _Sender:
    def __init__(self) -> None:
        self.namespace = vars(sys.modules["__main__"])
        self.wanted = [name for name, value in self.namespace.items() if _is_defined_here(name, value)]
        self.seen = set(self.wanted)
        self.definitions: dict[str, list[tuple[str, Any]]] = {}
        for path, tree in _cells():
            for name, node in _definitions(tree):
                self.definitions.setdefault(name, []).append((path, node))

    def want(self, code: types.CodeType) -> None:
        fresh = [name for name in code.co_names if name in self.namespace and name not in self.seen and name[:2] != "__"]
        self.seen.update(fresh)
        self.wanted += fresh
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                self.want(inner)

    def dump(self, value: object) -> bytes:
        file = io.BytesIO()
        _Pickler(file, self).dump(value)
        return file.getvalue()

    def steps(self) -> Iterator[Step]:
        for name in self.wanted:  # which grows meanwhile
            value = self.namespace[name]
            try:
                if _is_defined_here(name, value) and getattr(value, "__globals__", None) is not self.namespace:
                    yield from self.define(name, value)
                else:
                    yield "load", name, self.dump(value)
            except Exception as error:
                yield "refuse", name, f"the global {name} could not be sent to this process: {error}".encode(errors="replace")

    def define(self, name: str, value: Any) -> Iterator[Step]:
        """A class, or a function that a library has wrapped, is made again by the statement that made it."""
        members = vars(value) if isinstance(value, type) else {"": getattr(value, "__wrapped__", None)}
        codes = [member.__code__ for member in members.values() if isinstance(member, types.FunctionType)]

        def made_it(path: str, node: Any) -> bool:
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            return any(code.co_filename == path and first <= code.co_firstlineno <= node.end_lineno for code in codes)

        path, node = max(reversed(self.definitions[name]), key=lambda found: made_it(*found))
        code = compile(ast.Module([node], []), path, "exec", dont_inherit=True)
        self.want(code)
        yield "run", name, marshal.dumps(code)
        for key, member in members.items() if isinstance(value, type) and not issubclass(value, enum.Enum) else ():
            added = isinstance(member, types.FunctionType) and not member.__qualname__.startswith(name + ".")
            if not key.startswith("__") and (added or not hasattr(member, "__get__")):  # it may have been set since
                with contextlib.suppress(Exception):  # or else it stays what the statement makes it
                    yield "load", f"{name}.{key}", self.dump(member)


def _is_defined_here(name: str, value: object) -> bool:
    return (
        callable(value)
        and getattr(value, "__module__", "") in ("__main__", "__mp_main__")
        and getattr(value, "__qualname__", "") == name
    )


def _cells() -> Iterator[tuple[str, ast.AST]]:
    for path, entry in list(linecache.cache.items()):
        if path.startswith(worker.OWN_FOLDERS) and len(entry) == 4 and entry[1] is None:
            try:
                yield path, ast.parse("".join(entry[2]))
            except SyntaxError:
                pass  # that cell defined nothing


def _definitions(parent: ast.AST) -> Iterator[tuple[str, Any]]:
    """An assignment counts for a class such as namedtuple makes."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield node.name, node
        elif isinstance(node, ast.Assign):
            yield from ((target.id, node) for target in node.targets if isinstance(target, ast.Name))
        elif not isinstance(node, ast.expr):
            yield from _definitions(node)
