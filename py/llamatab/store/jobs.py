"""Downloads that run in the background. A model has one job in a tab, and one lock across tabs."""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any

from llamatab.errors import LlamatabError, ModelError, StorageError
from llamatab.formats.gguf import shards
from llamatab.formats.gguf.header import Header
from llamatab.platform.storage import DiskFull, Platform
from llamatab.progress import OnProgress, Progress
from llamatab.store import room
from llamatab.store.info import describe
from llamatab.store.local import blob_header
from llamatab.store.records import Part, Record
from llamatab.store.shelf import Shelf, lock_name
from llamatab.store.transfer import Transfer
from llamatab.store.web import Web, version_of

_PARALLEL = 3
_REPORT_SECONDS = 0.1
_SPEED_SECONDS = 5.0

running: dict[str, "Job"] = {}


class Speed:
    """Bytes a second over the last few seconds."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque()

    def add(self, now: float, done: int) -> None:
        if self._samples and done < self._samples[-1][1]:
            self._samples.clear()
        self._samples.append((now, done))
        while len(self._samples) > 2 and self._samples[1][0] < now - _SPEED_SECONDS:
            self._samples.popleft()

    def at(self, now: float) -> float:
        if not self._samples or now <= self._samples[0][0]:
            return 0.0
        (since, first), (_, last) = self._samples[0], self._samples[-1]
        return (last - first) / (now - since)


class Job:
    def __init__(self, platform: Platform, web: Web, plan: Record) -> None:
        self._platform = platform
        self._shelf = Shelf(platform)
        self._web = web
        self._record = plan
        self._sizes: dict[str, int] = {}
        self._waiters = 0
        self.background = False
        """Whether it goes on when nobody waits for it."""
        self.done = 0
        self.speed = Speed()
        self._task = asyncio.ensure_future(self._run())
        self._task.add_done_callback(self._forget)
        running[plan.name] = self

    async def wait(self, on_progress: OnProgress | None) -> None:
        """Wait until the model is ready. Cancelling the last waiter pauses the download."""
        self._waiters += 1
        try:
            reported = None
            while not self._task.done():
                await asyncio.wait([self._task], timeout=_REPORT_SECONDS)
                progress = Progress("download", self.done, max(self._record.size, self.done))
                if on_progress and progress != reported:
                    on_progress(reported := progress)
        finally:
            self._waiters -= 1
            if not self._waiters and not self.background:
                await self.pause()
        if self._task.cancelled():
            raise StorageError(f"The download of {self._record.name} was stopped. Start it again.")
        self._task.result()

    async def pause(self) -> None:
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task])

    @property
    def stopping(self) -> bool:
        return self._task.done() or bool(self._task.cancelling())

    def _forget(self, task: "asyncio.Future[None]") -> None:
        if running.get(self._record.name) is self:
            del running[self._record.name]
        if not task.cancelled():
            task.exception()  # the record keeps it, so asyncio need not log it

    async def _run(self) -> None:
        following = asyncio.ensure_future(self._follow_other_tab())
        try:
            async with self._platform.locks.hold(lock_name(self._record.name)):
                following.cancel()
                await self._adopt_stored()
                try:
                    await self._download()
                except LlamatabError as error:
                    await self._note(error)
                    raise
        finally:
            following.cancel()

    async def _follow_other_tab(self) -> None:
        while True:
            await asyncio.sleep(3 * _REPORT_SECONDS)
            with suppress(StorageError):
                self._advance(await self._shelf.stored_size(self._record))

    async def _adopt_stored(self) -> None:
        """Keep each part that an earlier try, or another tab, began and that is still wanted."""
        record = self._record
        stored = await self._shelf.get(record.name)
        earlier = {part.name: part for part in stored.parts} if stored else {}
        for part in record.parts:
            old, size = earlier.get(part.name), await self._shelf.part_size(record, part)
            if old and part.continues(old):
                part.size, part.version = old.size, old.version
                part.sha256 = old.sha256 if size == old.size else None
            else:
                await self._platform.disk.remove(record.path(part))
                size = 0
            self._sizes[part.name] = size
        if stored:
            record.sources = list(dict.fromkeys(stored.sources + record.sources))
            if all(part.sha256 for part in record.parts) and stored.files == record.files:
                record.ready, record.info = stored.ready, stored.info
        await self._shelf.remove_strays(record)
        self.speed = Speed()
        self._advance(sum(self._sizes.values()))

    async def _download(self) -> None:
        record = self._record
        if record.ready:
            return await self._shelf.put(record)
        await room.ensure(self._platform, record.name, record.size - self.done)
        self._platform.disk.ask_to_persist()
        await self._shelf.put(record)
        await self._drop_changed_parts()
        queue = deque(part for part in record.parts if not part.sha256)
        try:
            await _all_or_none(self._drain(queue) for _ in range(_PARALLEL))
        except DiskFull:
            raise await room.back_off(self._platform, record) from None
        await self._check_files()
        record.ready = True
        await self._shelf.put(record)

    async def _drop_changed_parts(self) -> None:
        """Without sums, a shard kept from an earlier try may belong to an older model."""
        for part in self._record.parts:
            if part.sha256 and not part.expected and part.version:
                reply = await self._web.get(part.url, {"Range": "bytes=0-0"}, limit=1)
                if version_of(reply) != part.version:
                    await self._shelf.discard(self._record, [part])

    async def _drain(self, queue: deque[Part]) -> None:
        while queue:
            await self._fetch(queue.popleft())

    async def _fetch(self, part: Part) -> None:
        def on_size(size: int) -> None:
            self._sizes[part.name] = size
            self._advance(sum(self._sizes.values()))

        await Transfer(self._platform, self._web, self._record, part, on_size).run()

    async def _check_files(self) -> None:
        record = self._record
        headers: dict[str, Header] = {}
        for file in record.files:
            blob = await self._shelf.blob(record, file)
            try:
                headers[file.name] = await blob_header(self._platform, file.name, blob)
            except ModelError:
                await self._shelf.discard(record, file.parts)
                raise
        names = [file.name for file in record.files if file.role == "model"]
        try:
            shards.check_set(names, [headers[name] for name in names])
        except ModelError:
            await self._shelf.discard(record, record.parts)
            raise
        record.info = describe(record.name, [headers[name] for name in names], record.size)

    async def _note(self, error: LlamatabError) -> None:
        """Keep the failure for the list. One that left no bytes leaves no entry, if it was seen."""
        self._record.error = str(error)
        with suppress(StorageError):
            if self.background or await self._shelf.stored_size(self._record):
                await self._shelf.put(self._record)
            else:
                await self._shelf.remove(self._record)

    def _advance(self, done: int) -> None:
        self.done = done
        self.speed.add(time.monotonic(), done)


async def _all_or_none(work: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run together. The first failure stops the others, and is raised once they have stopped."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in work:
                group.create_task(coroutine)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
