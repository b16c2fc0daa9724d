"""A scratch area for data that can be made again. It is dropped when a model needs the room."""

from dataclasses import dataclass
from urllib.parse import unquote

from llamatab.environment import current
from llamatab.platform.storage import Blob
from llamatab.store.records import disk_name

_FOLDER = "cache"


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    modified: float
    """Seconds since the epoch."""


async def write(key: str, data: bytes | Blob) -> None:
    """Store bytes, a typed array or a Blob, whole or not at all. Raises StorageError if full."""
    platform = await current()
    async with platform.locks.hold(_FOLDER):
        await platform.disk.write(_path(key), platform.blobs.join([data]))


async def read(key: str) -> Blob | None:
    return await (await current()).disk.get(_path(key))


async def entries() -> list[Entry]:
    """The oldest first."""
    disk = (await current()).disk
    found = []
    for name in await disk.names(_FOLDER):
        file = await disk.get(f"{_FOLDER}/{name}")
        if file is not None and name == disk_name(unquote(name)):
            found.append(Entry(unquote(name), int(file.size), file.lastModified / 1000))
    return sorted(found, key=lambda entry: entry.modified)


async def delete(key: str) -> None:
    await (await current()).disk.remove(_path(key))


async def clear() -> None:
    platform = await current()
    async with platform.locks.hold(_FOLDER):
        await platform.disk.remove(_FOLDER)


def _path(key: str) -> str:
    return f"{_FOLDER}/{disk_name(key)}"
