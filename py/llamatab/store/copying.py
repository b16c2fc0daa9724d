"""Copies picked files into the store, once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from llamatab.platform.storage import DiskFull, Platform
from llamatab.progress import OnProgress, Progress
from llamatab.store import resolve, room
from llamatab.store.info import ModelInfo
from llamatab.store.local import Member
from llamatab.store.records import Record, single
from llamatab.store.shelf import Shelf, lock_name

# Held from before a copy's record is written until after its end, so that a record which is
# unfinished while nobody holds this was left by a tab that closed.
_LOCK = "copying"


async def copy(
    platform: Platform, info: ModelInfo, members: Sequence[Member], on_progress: OnProgress | None
) -> Record:
    """The record of these files. If the store has them already, under any name, that one."""
    shelf = Shelf(platform)
    files = [single(member.name, member.role, size=int(member.blob.size)) for member in members]
    record = Record(info.name, "", [], files)
    async with platform.locks.hold(_LOCK):
        await _remove_abandoned(shelf)
        twin = await _twin(platform, record, members, _Meter("verify", record.size, on_progress))
        if twin and await shelf.is_whole(twin):
            return twin
        await room.ensure(platform, info.name, info.size)
        platform.disk.ask_to_persist()
        if twin:
            record.name = twin.name  # evicted or damaged, and mended under its name
        else:
            await shelf.claim(record, await resolve.bundled(platform))
        meter = _Meter("download", record.size, on_progress)
        async with platform.locks.hold(lock_name(record.name)):
            try:
                for member, part in zip(members, record.parts, strict=True):
                    path, on_size = record.path(part), meter.next_file()
                    saved = await platform.disk.write(
                        path, member.blob, digest=True, on_size=on_size
                    )
                    part.sha256 = saved.sha256
                    on_size(saved.size)
                record.ready, record.info = True, replace(info, name=record.name)
                await shelf.put(record)
                await shelf.remove_strays(record)
            except BaseException as error:
                await shelf.remove(record)
                if isinstance(error, DiskFull):
                    raise room.shortage(record.name, record.size, meter.done) from None
                raise
    return record


async def tidy(platform: Platform) -> None:
    """Remove copies that a reload cut off. A page cannot open a picked file again to go on."""
    shelf = Shelf(platform)
    if any(map(_unfinished, await shelf.all())) and _LOCK not in await platform.locks.held():
        async with platform.locks.hold(_LOCK):
            await _remove_abandoned(shelf)


def _unfinished(record: Record) -> bool:
    return not (record.origin or record.ready or record.error)


async def _remove_abandoned(shelf: Shelf) -> None:
    for record in filter(_unfinished, await shelf.all()):
        await shelf.remove(record)


class _Meter:
    """Progress over several files, one after another."""

    def __init__(
        self, stage: Literal["download", "verify"], total: int, on_progress: OnProgress | None
    ) -> None:
        self._stage, self._total, self._on_progress = stage, total, on_progress
        self.done = 0

    def next_file(self) -> Callable[[int], None]:
        before = self.done

        def on_size(size: int) -> None:
            self.done = before + size
            if self._on_progress:
                self._on_progress(Progress(self._stage, self.done, self._total))

        return on_size


async def _twin(
    platform: Platform, picked: Record, members: Sequence[Member], meter: _Meter
) -> Record | None:
    """A stored model with the same bytes. The files are hashed only if one has their sizes."""
    shelf = Shelf(platform)

    def sizes(record: Record) -> list[int | None]:
        return [part.size for part in record.parts]

    candidates = [
        record
        for record in await shelf.all()
        if sizes(record) == sizes(picked) and (not record.origin or await shelf.is_whole(record))
    ]
    sums = []
    for member in members if candidates else ():
        sums.append(await platform.disk.digest(member.blob, on_size := meter.next_file()))
        on_size(int(member.blob.size))
    for record in candidates:
        # A damaged part has lost its sum, and is known by its name.
        if all(
            old.sha256 == digest if old.sha256 else old.name == new.name
            for old, new, digest in zip(record.parts, picked.parts, sums, strict=True)
        ):
            return record
    return None
