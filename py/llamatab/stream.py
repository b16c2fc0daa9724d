"""A reply's chunks, produced at the engine's pace and read at the caller's."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Generic, Self, TypeVar

Chunk = TypeVar("Chunk")


class _End:
    def __init__(self, error: Exception | None) -> None:
        self.error = error


async def _pump(source: AsyncGenerator[Chunk, None], queue: asyncio.Queue[Chunk | _End]) -> None:
    # A function, not a method: the task must not keep the stream alive.
    error = None
    try:
        async with aclosing(source):
            async for chunk in source:
                queue.put_nowait(chunk)
    except Exception as raised:
        error = raised
    finally:
        queue.put_nowait(_End(error))


class Stream(Generic[Chunk]):
    """Read with `async for`. Leaving that loop, `aclose()` or dropping the stream ends the reply.

    A slow reader holds up neither the engine nor the requests queued behind it.
    """

    def __init__(self, source: AsyncGenerator[Chunk, None]) -> None:
        self._queue: asyncio.Queue[Chunk | _End] = asyncio.Queue()
        self._task = asyncio.ensure_future(_pump(source, self._queue))
        self._over = False

    def __aiter__(self) -> _Loop[Chunk]:
        return _Loop(self)

    async def __anext__(self) -> Chunk:
        if self._over:
            raise StopAsyncIteration
        try:
            item = await self._queue.get()
        except asyncio.CancelledError:
            self.stop()
            raise
        if not isinstance(item, _End):
            return item
        self._over = True
        raise item.error or StopAsyncIteration

    def stop(self) -> None:
        """End the reply without waiting."""
        self._over = True
        self._task.cancel()
        self._queue.put_nowait(_End(None))  # wakes a reader in another task

    async def aclose(self) -> None:
        self.stop()
        await asyncio.wait([self._task])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __del__(self) -> None:
        if not self._task.get_loop().is_closed():
            self._task.cancel()


class _Loop(Generic[Chunk]):
    """Lives as long as one `async for`, which is how a `break` is noticed."""

    def __init__(self, stream: Stream[Chunk]) -> None:
        self._stream = stream

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        return await self._stream.__anext__()

    def __del__(self) -> None:
        self._stream.stop()
