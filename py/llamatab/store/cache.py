"""A scratch area for data that can be made again. It is dropped when a model needs the room."""

import json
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


async def write(key: str, data: bytes | Blob, *, model: str | None = None) -> None:
    """Store bytes, a typed array or a Blob, whole or not at all. Raises StorageError if full.

    Data that is of use only to one `model` goes when that model is deleted.
    """
    platform = await current()
    owner = json.dumps({"format": 1, "key": key, "model": model}) if model else None
    async with platform.locks.hold(_FOLDER):
        # The database knows who owns each file, under the file's path.
        await platform.database.change([], lambda: {_path(key): owner})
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
    platform = await current()
    await platform.disk.remove(_path(key))
    await platform.database.change([], lambda: {_path(key): None})


async def delete_all_of(model: str) -> None:
    platform = await current()
    async with platform.locks.hold(_FOLDER):
        (owners,) = await platform.database.read(f"{_FOLDER}/")
        for owner in map(json.loads, owners):
            if owner.get("model") == model:
                await delete(owner["key"])


async def clear() -> None:
    platform = await current()
    async with platform.locks.hold(_FOLDER):
        await platform.disk.remove(_FOLDER)
        await platform.database.change([], lambda: {f"{_FOLDER}/": None})


def _path(key: str) -> str:
    return f"{_FOLDER}/{disk_name(key)}"
