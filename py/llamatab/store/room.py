"""Keeps models within the quota, and leaves room for chats."""

from llamatab.errors import StorageError
from llamatab.formats.sizes import format_size
from llamatab.platform.storage import Platform, Space
from llamatab.store import cache
from llamatab.store.records import Record
from llamatab.store.shelf import Shelf

_RESERVE = 32 << 20


def _reserve(quota: int) -> int:
    return min(_RESERVE, quota // 10)


def _usable(space: Space) -> int:
    return max(space.free - _reserve(space.quota), 0)


async def ensure(platform: Platform, name: str, needed: int) -> None:
    """Raise StorageError unless `needed` more bytes fit. Caches give way first."""
    space = await platform.disk.space()
    if space is None or needed <= _usable(space):
        return
    if needed <= _usable(space) + sum(entry.size for entry in await cache.entries()):
        return await cache.clear()
    raise shortage(name, needed, _usable(space))


async def back_off(platform: Platform, record: Record) -> StorageError:
    """After a write has hit the quota: give some of the model back, so that chats still save."""
    shelf = Shelf(platform)
    stored = await shelf.stored_size(record)
    excess = min(_RESERVE, stored // 2)
    await cache.clear()
    for part in sorted(record.parts, key=lambda part: part.sha256 is not None):
        size = await shelf.part_size(record, part)
        if cut := min(size, excess):
            part.sha256 = None
            await platform.disk.truncate(record.path(part), size - cut)
            excess -= cut
    return shortage(record.name, record.size, stored)


def shortage(name: str, needed: int, free: int) -> StorageError:
    return StorageError(
        f"{name} needs {format_size(needed)} of storage, and the browser's quota has "
        f"{format_size(free)} free. Delete a model, free some disk space, or choose a smaller one."
    )
