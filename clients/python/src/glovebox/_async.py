"""The same calls for asyncio.

Each runs the blocking call in a thread of its own, so the two clients cannot
drift apart. Canceling one closes its connection, which cancels its run.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import http.client
import inspect
import socket
import ssl
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from ._client import Glovebox
from ._commands import Chunk, Command, Commands
from ._execution import Execution
from ._files import Files
from ._ports import Ports
from ._sandbox import Sandbox
from ._transport import on_connect

T = TypeVar("T")
W = TypeVar("W")
if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec  # noqa: UP035 - Python 3.9 has neither

    P = ParamSpec("P")


async def _in_thread(call: Callable[[], T]) -> T:
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    sockets: list[socket.socket] = []
    canceled = threading.Event()

    def watch(connection: http.client.HTTPConnection) -> None:
        sockets[:] = [connection.sock]
        if canceled.is_set():
            raise ConnectionAbortedError("the call was canceled")

    def work() -> None:
        on_connect.set(watch)
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

    # Not the loop's executor, whose few threads a handful of long commands would use up.
    threading.Thread(target=work, daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        canceled.set()
        for sock in sockets:
            with suppress(OSError):  # it has just been closed
                sock.shutdown(socket.SHUT_RDWR)
        raise


def _on_loop(callback: Callable[[Any], object]) -> Callable[[Any], None]:
    """Lets a call's thread use a callback, plain or async, on the caller's loop."""
    loop = asyncio.get_running_loop()

    async def call(value: Any) -> None:
        if inspect.isawaitable(returned := callback(value)):
            await returned

    return lambda value: asyncio.run_coroutine_threadsafe(call(value), loop).result()


def _converted(
    method: Callable[Concatenate[Any, P], T], convert: Callable[[T], W]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, W]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: Any, **keywords: Any) -> W:
        keywords = {name: _on_loop(it) if name.startswith("on_") and it else it for name, it in keywords.items()}
        return convert(await _in_thread(lambda: method(self._blocking, *args, **keywords)))

    return call


def _awaitable(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    return _converted(method, lambda value: value)


class AsyncFiles:
    """`Files`, for asyncio. `read` gives text, and `read_bytes` bytes."""

    def __init__(self, blocking: Files) -> None:
        self._blocking = blocking

    async def read(self, path: str) -> str:
        return (await self.read_bytes(path)).decode()

    async def read_bytes(self, path: str) -> bytes:
        return await _in_thread(lambda: self._blocking.read(path, "bytes"))

    write = _awaitable(Files.write)
    read_range = _awaitable(Files.read_range)
    download = _awaitable(Files.download)
    list = _awaitable(Files.list)
    list_folder = _awaitable(Files.list_folder)
    stat = _awaitable(Files.stat)
    make_folder = _awaitable(Files.make_folder)
    chmod = _awaitable(Files.chmod)
    move = _awaitable(Files.move)
    remove = _awaitable(Files.remove)
    write_tree = _awaitable(Files.write_tree)
    read_tree = _awaitable(Files.read_tree)


class AsyncCommand:
    """`Command`, for asyncio."""

    def __init__(self, blocking: Command) -> None:
        self._blocking, self.id = blocking, blocking.id

    async def follow(self, offset: int = 0) -> AsyncIterator[Chunk]:
        chunks = self._blocking.follow(offset)
        while chunk := await _in_thread(lambda: next(chunks, None)):
            yield chunk

    output = _awaitable(Command.output)
    wait = _awaitable(Command.wait)
    send = _awaitable(Command.send)
    signal = _awaitable(Command.signal)
    kill = _awaitable(Command.kill)
    resize = _awaitable(Command.resize)


class AsyncCommands:
    """`Commands`, for asyncio."""

    def __init__(self, blocking: Commands) -> None:
        self._blocking = blocking

    def get(self, id: str) -> AsyncCommand:
        return AsyncCommand(self._blocking.get(id))

    run = _awaitable(Commands.run)
    start = _converted(Commands.start, AsyncCommand)
    list = _awaitable(Commands.list)


class AsyncPorts:
    """`Ports`, for asyncio."""

    def __init__(self, blocking: Ports) -> None:
        self._blocking, self.url = blocking, blocking.url

    request = _awaitable(Ports.request)
    preview = _awaitable(Ports.preview)


class AsyncSandbox:
    """`Sandbox`, for asyncio. `async with` deletes it at the end."""

    def __init__(self, blocking: Sandbox) -> None:
        self._blocking, self.id = blocking, blocking.id
        self.files, self.commands, self.ports = (
            AsyncFiles(blocking.files),
            AsyncCommands(blocking.commands),
            AsyncPorts(blocking.ports),
        )

    async def __aenter__(self) -> AsyncSandbox:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await _in_thread(lambda: self._blocking.__exit__(kind))

    run_code = _awaitable(Sandbox.run_code)
    info = _awaitable(Sandbox.info)
    pause = _awaitable(Sandbox.pause)
    resume = _awaitable(Sandbox.resume)
    extend = _awaitable(Sandbox.extend)
    snapshot = _awaitable(Sandbox.snapshot)
    kill = _awaitable(Sandbox.kill)


class AsyncGlovebox:
    """`Glovebox`, for asyncio."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        request_timeout: float | None = 900,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        self._blocking = Glovebox(url, token, request_timeout=request_timeout, ssl_context=ssl_context)

    def connect(self, id: str) -> AsyncSandbox:
        return AsyncSandbox(self._blocking.connect(id))

    async def read(self, execution: Execution, path: str) -> bytes:
        """Is `execution.read(path)`, which would block."""
        return await _in_thread(lambda: execution.read(path))

    run_code = _awaitable(Glovebox.run_code)
    sandbox = _converted(Glovebox.sandbox, AsyncSandbox)
    sandboxes = _awaitable(Glovebox.sandboxes)
    snapshots = _awaitable(Glovebox.snapshots)
    delete_snapshot = _awaitable(Glovebox.delete_snapshot)
    profiles = _awaitable(Glovebox.profiles)
    wait = _awaitable(Glovebox.wait)
