"""What is in the store: list, read, write, verify and delete."""

import builtins
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from llamatab.environment import current
from llamatab.errors import ModelError, OptionError, StorageError
from llamatab.platform.storage import Blob, Platform, Space
from llamatab.progress import OnProgress, Progress
from llamatab.store import cache, copying, jobs, local, resolve, room
from llamatab.store.info import ModelInfo, describe
from llamatab.store.records import Record, disk_name, single
from llamatab.store.shelf import Shelf, evicted, lock_name

_MAX_NAME = 200

State = Literal["ready", "downloading", "paused", "failed", "evicted", "available"]


@dataclass(frozen=True)
class StoredModel:
    """One entry of the store. "available" is a bundled model that is not yet downloaded."""

    name: str
    state: State
    size: int
    stored: int = 0
    source: str | None = None
    """Where it can be fetched from. None for files that were added from a disk."""
    info: ModelInfo | None = None
    error: str | None = None
    speed: float = 0.0
    """Bytes a second, while this tab downloads it."""
    in_other_tab: bool = False
    can_chat: bool = True
    """False once it is known to be an embedding model, a projector or the like."""
    takes_media: bool | None = None
    """Whether it comes with a projector. None until that is known."""

    @property
    def seconds_left(self) -> float | None:
        return max(self.size - self.stored, 0) / self.speed if self.speed else None


async def list() -> builtins.list[StoredModel]:
    """Everything in the store, whole or not, by name."""
    platform = await current()
    await copying.tidy(platform)
    return [await entry_for(platform, record) for record in await Shelf(platform).all()]


async def available() -> builtins.list[StoredModel]:
    """Models to offer in a picker: the site's own first, then the other stored ones."""
    stored = {entry.name: entry for entry in await list()}
    site_models = (await (await current()).site_config()).get("models", [])
    offered = [
        stored.get(name := model["name"])
        or StoredModel(
            name,
            "available",
            model.get("size") or 0,
            source=model.get("source", name),
            can_chat=model.get("can_chat", True),
            takes_media=model.get("takes_media"),
        )
        for model in site_models
    ]
    return offered + [
        entry
        for entry in stored.values()
        if entry not in offered
        and entry.state == "ready"
        and entry.info
        and entry.info.kind == "model"
    ]


async def entry_for(platform: Platform, record: Record) -> StoredModel:
    job = jobs.running.get(record.name)
    stored = job.done if job and job.done else await Shelf(platform).stored_size(record)
    elsewhere = False
    state: State
    if record.ready and stored == record.size:
        state = "ready"
    elif job or (elsewhere := lock_name(record.name) in await platform.locks.held()):
        state = "downloading"
    else:
        state = "evicted" if record.ready else "failed" if record.error else "paused"
    return StoredModel(
        name=record.name,
        state=state,
        size=record.size,
        stored=stored,
        source=record.sources[0] if record.sources else None,
        info=record.info,
        error=record.error if state == "failed" else None,
        speed=job.speed.at(time.monotonic()) if job else 0.0,
        in_other_tab=elsewhere,
        can_chat=record.info.can_chat if record.info else not record.ready,
        takes_media=any(file.role == "projector" for file in record.files),
    )


async def pause(name: str) -> None:
    """Stop this tab's download of a model, keeping what has arrived."""
    if job := jobs.running.get((await Shelf(await current()).require(name)).name):
        await job.pause()


async def delete(name: str) -> None:
    """Remove a model and its caches, given its name or source. This tab's download is cancelled."""
    platform = await current()
    shelf = Shelf(platform)
    record = await shelf.require(name)
    await pause(name)
    await _refuse_if_busy(platform, record.name)
    async with platform.locks.hold(lock_name(record.name)):
        await cache.delete_all_of(record.name)
        await shelf.remove(record)


async def verify(name: str, on_progress: OnProgress | None = None) -> None:
    """Hash a model's files again. Damaged ones are removed, and named in a ModelError."""
    platform = await current()
    shelf = Shelf(platform)
    record = await _whole(shelf, name)
    done = 0

    def on_size(size: int) -> None:
        if on_progress:
            on_progress(Progress("verify", done + size, record.size))

    async with platform.locks.hold(lock_name(record.name)):
        damaged = []
        for part in record.parts:
            blob = await platform.disk.get(record.path(part))
            if blob is None or await platform.disk.digest(blob, on_size) != part.sha256:
                damaged.append(part)
            on_size(part.size or 0)
            done += part.size or 0
        if damaged:
            remedy = "Resume the download to mend it" if record.origin else "Add the files again"
            names = ", ".join(part.name for part in damaged)
            record.error = f"{names} changed on the disk and was removed. {remedy}."
            await shelf.discard(record, damaged)
            raise ModelError(record.error)


async def write(name: str, data: bytes | Blob) -> None:
    """Store bytes or a Blob under a name, in place of what it held. A GGUF file can be loaded."""
    platform = await current()
    shelf = Shelf(platform)
    if not isinstance(name, str) or not 0 < len(disk_name(name)) <= _MAX_NAME:
        raise OptionError(f"{name!r} cannot name a file. Use 1 to {_MAX_NAME} characters.")
    if name in await resolve.bundled(platform):
        raise OptionError(f"{name} is the name of one of this site's models. Choose another.")
    pieces = [data] if isinstance(data, bytes | bytearray) else platform.blobs.collect(data)
    if pieces is None:
        raise OptionError(f"Cannot store a {type(data).__name__}. Give bytes or a Blob.")
    blob = platform.blobs.join(pieces)
    record = Record(name, "", [], [single(name, "model", size=int(blob.size))], ready=True)
    with suppress(ModelError):
        header = await local.blob_header(platform, name, blob)
        record.info = describe(name, [header], record.size) if header.shard_count == 1 else None
    await shelf.get(name)  # refuses to overwrite a newer format
    await room.ensure(platform, name, record.size)
    async with platform.locks.hold(lock_name(name)):
        (part,) = record.parts
        part.sha256 = (await platform.disk.write(record.path(part), blob, digest=True)).sha256
        await shelf.put(record)
        await shelf.remove_strays(record)


async def read(name: str) -> Blob:
    """The Blob stored under a name. For a model of several files, use `read_files`."""
    files = await read_files(name)
    if len(files) > 1:
        raise OptionError(f"{name} has {len(files)} files. Use store.read_files({name!r}).")
    return files.popitem()[1]


async def read_files(name: str) -> dict[str, Blob]:
    """A model's GGUF files by name, as native llama.cpp reads them."""
    shelf = Shelf(await current())
    record = await _whole(shelf, name)
    return {file.name: await shelf.blob(record, file) for file in record.files}


async def size(name: str) -> int:
    """The bytes that are stored under a name."""
    shelf = Shelf(await current())
    return await shelf.stored_size(await shelf.require(name))


async def space() -> Space | None:
    """The site's use of its quota. None where models are kept in memory."""
    return await (await current()).disk.space()


async def _whole(shelf: Shelf, name: str) -> Record:
    record = await shelf.require(name)
    if not record.ready:
        raise ModelError(f"{record.name} is not completely downloaded. Resume it first.")
    if not await shelf.is_whole(record):
        raise evicted(record)
    return record


async def _refuse_if_busy(platform: Platform, name: str) -> None:
    if lock_name(name) in await platform.locks.held():
        raise StorageError(
            f"{name} is being downloaded, copied or verified, perhaps in another tab. "
            "Stop that or let it finish, then try again."
        )
