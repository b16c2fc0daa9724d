"""From a source to a model's files: what is stored is used, and the rest is fetched."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from llamatab.environment import current
from llamatab.errors import ModelError, OptionError
from llamatab.formats.gguf import shards
from llamatab.formats.gguf.header import fetch_header
from llamatab.platform.storage import Blob, Platform
from llamatab.progress import OnProgress
from llamatab.store import copying, hub, jobs, local, resolve
from llamatab.store.contents import StoredModel, entry_for
from llamatab.store.info import COMPAT_HEAP, ENGINE_HEAP, Fit, ModelInfo, describe
from llamatab.store.local import Member, ModelFiles
from llamatab.store.records import Record
from llamatab.store.shelf import Shelf, evicted
from llamatab.store.web import Web

Source = object
"""A bundled or stored name, a URL, "hf:owner/repo[:quant]", or JavaScript Files."""

Vet = Callable[[ModelInfo], Awaitable[object]]

MEMORY_NOTICE = (
    "This browser window cannot store files, so models are kept in memory and are "
    "downloaded again on each visit. A normal window keeps them."
)
_UNKNOWN_SIZE = 1 << 50
_LARGE = COMPAT_HEAP // 2  # a smaller model fits every heap


async def fetch_files(
    source: Source,
    on_progress: OnProgress | None = None,
    *,
    vet: Vet | None = None,
    compat: bool = True,
) -> ModelFiles:
    """A model's files, downloaded first if need be. Picked files are read where they are.

    Before a large download begins, `vet` is given the model's description and may raise.
    With `compat`, a file of over 2 GiB comes as several shards, as the compat build needs.
    """
    platform = await current()
    if not isinstance(source, str):
        return await local.assemble(platform, *await _arrange(platform, source), compat=compat)
    shelf, source = Shelf(platform), source.strip()
    notices = [] if platform.disk.durable else [MEMORY_NOTICE]
    record = await shelf.find(source)
    if record and record.ready and not await shelf.is_whole(record):
        # Only a source that says where to fetch from is consent to fetch it all again.
        if source not in record.sources:
            raise evicted(record)
        notices.append(f"The browser had evicted {record.name}, so it was downloaded again.")
    record = await _obtain(platform, source, on_progress, vet)
    members = [Member(f.name, f.role, await shelf.blob(record, f)) for f in record.files]
    info = await _info(platform, record)
    return await local.assemble(platform, info, members, notices, compat=compat)


async def download(source: Source, on_progress: OnProgress | None = None) -> StoredModel:
    """Put a model in the store, resuming if part of it is there. Picked files are copied.

    Cancelling the task pauses the download.
    """
    platform = await current()
    if isinstance(source, str):
        record = await _obtain(platform, source.strip(), on_progress)
    else:
        record = await copying.copy(platform, *await _arrange(platform, source), on_progress)
    return await entry_for(platform, record)


async def start(source: str) -> str:
    """Begin or resume a download in the background, and return the model's name."""
    platform = await current()
    if record := await _ready(platform, source.strip()):
        return record.name
    name, job = await _job(platform, source.strip())
    job.background = True
    return name


async def inspect(source: Source) -> ModelInfo:
    """Describe a model from its header alone, without downloading it."""
    platform = await current()
    if not isinstance(source, str):
        return (await _arrange(platform, source))[0]
    if record := await _ready(platform, source.strip()):
        return await _info(platform, record)
    web = await hub.connect(platform)
    return await _describe_remote(web, await _plan(platform, web, source.strip()))


async def fit(info: ModelInfo, n_ctx: int | None = None, **settings: Any) -> Fit:
    """Whether a model should fit this device and the engine's heap. See `ModelInfo.memory`."""
    platform = await current()
    features = await platform.features()
    heap = ENGINE_HEAP if features.jspi and features.memory64 else COMPAT_HEAP
    limits: dict[str, Any] = {"device_memory": platform.device_memory, "heap": heap}
    return info.fit(n_ctx, **limits | settings)


async def _describe_remote(web: Web, plan: Record) -> ModelInfo:
    files = [file for file in plan.files if file.role == "model"]
    headers = []
    for file in files:
        sizes = [part.size for part in file.parts]
        size = sum(_UNKNOWN_SIZE if size is None else size for size in sizes)
        headers.append(await fetch_header(file.name, size, functools.partial(web.read_file, file)))
    shards.check_set([file.name for file in files], headers)
    return describe(plan.name, headers, plan.size or sum(h.needed_size for h in headers))


async def _arrange(platform: Platform, source: Source) -> tuple[ModelInfo, list[Member]]:
    blobs: list[Blob] | None = platform.blobs.collect(source)
    if blobs is None:
        raise OptionError(
            f"A model's source cannot be of type {type(source).__name__}. Give a name, a URL, "
            '"hf:owner/repo[:quant]", or JavaScript File objects.'
        )
    return await local.arrange(platform, blobs)


async def _info(platform: Platform, record: Record) -> ModelInfo:
    if record.info and record.info.footprint:
        return record.info
    # A record in format 1, or a plain file from `write`, whose header says why it is no model.
    shelf, files = Shelf(platform), [file for file in record.files if file.role == "model"]
    files = files or record.files[:1]
    headers = [
        await local.blob_header(platform, f.name, await shelf.blob(record, f)) for f in files
    ]
    shards.check_set([file.name for file in files], headers)
    return describe(record.name, headers, record.size)


async def _ready(platform: Platform, source: str) -> Record | None:
    shelf = Shelf(platform)
    record = await shelf.find(source)
    if record and await shelf.is_whole(record) and await resolve.is_current(platform, record):
        return record
    return None


async def _obtain(
    platform: Platform, source: str, on_progress: OnProgress | None, vet: Vet | None = None
) -> Record:
    if record := await _ready(platform, source):
        return record
    name, job = await _job(platform, source, vet)
    await job.wait(on_progress)
    return await Shelf(platform).require(name)


async def _job(platform: Platform, source: str, vet: Vet | None = None) -> tuple[str, jobs.Job]:
    web = await hub.connect(platform)
    plan = await _plan(platform, web, source)
    if vet and plan.size > _LARGE:
        await vet(await _describe_remote(web, plan))
    if not plan.origin.startswith("site:"):
        await Shelf(platform).claim(plan, await resolve.bundled(platform))
    elif not await Shelf(platform).get(plan.name):
        await Shelf(platform).put(plan)
    job = jobs.running.get(plan.name)
    return plan.name, job if job and not job.stopping else jobs.Job(platform, web, plan)


async def _plan(platform: Platform, web: Web, source: str) -> Record:
    bundled = await resolve.bundled(platform)
    if source in bundled:
        return await resolve.plan(platform, web, source)
    shelf = Shelf(platform)
    if record := await shelf.find(source):
        if not record.origin:
            raise ModelError(f"{record.name} is incomplete. Delete it, and add its files again.")
        if resolve.is_address(address := record.sources[0]):
            plan = await resolve.plan(platform, web, address, record.origin)
            return replace(plan, name=record.name, origin=record.origin)
    if resolve.is_address(source):
        return await resolve.plan(platform, web, source)
    names = sorted({*bundled, *(record.name for record in await shelf.all() if record.ready)})
    raise ModelError(
        f"No model named {source!r} is bundled or stored. Use "
        f"{'one of ' + ', '.join(names) + '; or ' if names else ''}"
        'the URL of a GGUF file, or "hf:owner/repo[:quant]".'
    )
