"""Web Locks, with a stand-in for pages that share nothing with other tabs."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import js

from llamatab.browser.assets import storage_prefix
from llamatab.browser.fetch import settled


class TabLocks:
    """Locks within this tab."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        async with self._locks[name]:
            yield

    async def held(self) -> set[str]:
        return {name for name, lock in self._locks.items() if lock.locked()}


class WebLocks:
    """Locks across all tabs of this site."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._prefix = storage_prefix() + "store/"

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        lock = self._client.requestLock(self._prefix + name)
        try:
            await settled(lock.granted())
            yield
        finally:
            await settled(lock.release())

    async def held(self) -> set[str]:
        names = [lock.name for lock in (await settled(js.navigator.locks.query())).held]
        return {name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix)}
