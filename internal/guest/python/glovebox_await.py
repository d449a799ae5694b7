"""Runs code that has await outside any function, as IPython does."""

from __future__ import annotations

import asyncio
import functools

import glovebox_worker as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# All cells share one loop, since tasks, locks and connections belong to theirs.
_loop = functools.cache(asyncio.new_event_loop)


def evaluate(parts: list[CodeType], namespace: dict[str, Any]) -> object:
    """Returns the value of the last part."""
    failures: list[BaseException] = []

    async def run() -> object:
        value = None
        try:
            for part in parts:
                value = eval(part, namespace)
                if part.co_flags & worker.COROUTINE:
                    value = await value
        except Exception as error:  # raised again below, so that its traceback has none of the loop's frames
            failures.append(error)
        return value

    if not worker.kept:
        value = asyncio.run(run())
    else:
        task = _loop().create_task(run())
        try:
            value = _loop().run_until_complete(task)
        finally:
            task.cancel()  # or an interrupted cell would go on during the next
    if failures:
        raise failures.pop()
    return value
