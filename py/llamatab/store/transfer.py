"""Fetches one part: resumed at the byte, retried with back-off, and checked."""

import asyncio
import re

from llamatab.errors import ModelError
from llamatab.formats.gguf.header import check_magic
from llamatab.formats.sizes import format_size
from llamatab.platform.http import Interrupted, Reply
from llamatab.platform.storage import OnSize, Platform, Saved
from llamatab.store.records import Part, Record
from llamatab.store.shelf import Shelf
from llamatab.store.web import Busy, Web, gave_up, total_size, version_of

# Waits between tries that bring no new bytes.
RETRY_DELAYS = (0.1, 0.5, 1.0, 2.0, 4.0)
_LONGEST_WAIT = 300  # one window of the hub's rate limit
_OVERLAP = 4096


class _Stale(Exception):
    """The bytes on the disk are not the start of what the server now has."""


class Transfer:
    def __init__(
        self, platform: Platform, web: Web, record: Record, part: Part, on_size: OnSize
    ) -> None:
        self._platform = platform
        self._shelf = Shelf(platform)
        self._web = web
        self._record = record
        self._part = part
        self._path = record.path(part)
        self._on_size = on_size

    async def run(self) -> None:
        failures = furthest = 0
        while True:
            try:
                return await self._attempt()
            except Interrupted as error:
                if (size := await self._shelf.part_size(self._record, self._part)) > furthest:
                    failures, furthest = 0, size
                asked = error.seconds if isinstance(error, Busy) else 0
                if failures == len(RETRY_DELAYS) or asked > _LONGEST_WAIT:
                    raise gave_up(self._part.url, error) from error
                await asyncio.sleep(max(RETRY_DELAYS[failures], asked))
                failures += 1

    async def _attempt(self) -> None:
        part = self._part
        have = await self._shelf.part_size(self._record, part)
        if part.size:
            # A file that is all there but unchecked asks for its last byte, which 416 would refuse.
            have = min(have, part.size - 1)
        try:
            saved = await self._receive(have)
        except _Stale:
            saved = await self._receive(0)
        part.size, part.sha256 = saved.size, saved.sha256
        self._on_size(saved.size)
        await self._shelf.put(self._record)

    async def _receive(self, have: int) -> Saved:
        part = self._part
        headers = {"Range": f"bytes={have}-", **self._web.headers_for(part.url)}
        async with self._platform.disk.download(part.url, headers) as incoming:
            reply = incoming.reply
            if have and reply.status == 416:
                raise _Stale
            self._web.check(part.url, reply)
            if reply.status != 206:
                have = 0
            if have:
                await self._check_continues(reply, have)
            else:
                await self._begin(reply)
            self._on_size(have)
            # A body that outgrows its own stated length was compressed on its way.
            elastic = reply.status == 200 and not part.expected
            saved = await incoming.save(
                self._path, keep=have, limit=None if elastic else part.size, on_size=self._on_size
            )
        if elastic and part.size and saved.size > part.size:
            return saved
        if part.size and saved.size < part.size and total_size(reply, have) != saved.size:
            raise Interrupted("the connection closed early")
        if part.expected in (None, saved.sha256) and part.size in (None, saved.size):
            return saved
        await self._platform.disk.remove(self._path)
        if have:
            raise _Stale
        raise self._damaged(saved)

    async def _begin(self, reply: Reply) -> None:
        part = self._part
        starts_a_file = any(part is file.parts[0] for file in self._record.files)
        if starts_a_file and (len(reply.start) >= 4 or not reply.start):
            check_magic(part.name, reply.start)
        if not part.expected:
            part.size = total_size(reply)
        # The old bytes go before the record names the new version, in case the tab closes between.
        await self._platform.disk.remove(self._path)
        part.version = version_of(reply)
        if not part.expected:
            await self._shelf.put(self._record)

    async def _check_continues(self, reply: Reply, have: int) -> None:
        """If-Range would do this, but many hosts refuse the CORS preflight that it needs."""
        part = self._part
        start = re.match(r"bytes (\d+)-", reply.headers.get("content-range", ""))
        if start and int(start[1]) != have:
            raise _Stale
        if part.expected:
            return
        if version_of(reply) != part.version or total_size(reply, have) not in (None, part.size):
            raise _Stale
        if not part.version:
            # With no sum and no validator, compare the last bytes that arrived.
            tail = max(have - _OVERLAP, 0), have
            ours = await self._platform.blobs.read(await self._platform.disk.get(self._path), *tail)
            if ours != await self._web.read(part.url, *tail):
                raise _Stale

    def _damaged(self, saved: Saved) -> ModelError:
        part = self._part
        if part.size is not None and saved.size != part.size:
            how = "truncated" if saved.size < part.size else "too long"
            why = f"{how} by {format_size(abs(saved.size - part.size))}"
        else:
            why = "damaged: its SHA-256 sum is not the one that was published"
        return ModelError(f"{part.name} is {why}. Try again; if it persists, tell the publisher.")
