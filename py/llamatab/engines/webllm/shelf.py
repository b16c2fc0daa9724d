"""The MLC models on this device. web-llm caches files by URL; these records say whose they are."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from ...environment import current, here
from ...errors import FormatError, ModelError

if TYPE_CHECKING:
    from ...browser.webllm_cache import Scope
    from ...platform.database import Database

FORMAT = 1
_MODELS = "model/"


@dataclass(frozen=True)
class CachedFile:
    scope: Scope
    url: str
    size: int | None = None
    """Known in advance only for weights."""


@dataclass(frozen=True, kw_only=True)
class Record:
    source: str
    name: str
    files: list[CachedFile]

    @property
    def weights_size(self) -> int:
        return sum(file.size or 0 for file in self.files)

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def loads(cls, text: str) -> Record:
        fields = json.loads(text)
        if fields["format"] > FORMAT:
            raise FormatError(
                f"A web-llm model's record has format {fields['format']}, and this llamatab reads "
                f"up to {FORMAT}. Reload the page to get the newer version."
            )
        files = [CachedFile(**file) for file in fields["files"]]
        return cls(source=fields["source"], name=fields["name"], files=files)


@dataclass(frozen=True, kw_only=True)
class StoredMlcModel:
    source: str
    name: str
    size: int
    """The bytes of its weights."""
    stored: int
    """How many of them are on this device."""
    ready: bool
    """Whether it loads with no network."""


async def stored() -> list[StoredMlcModel]:
    """Every model whose download has begun. This does not load web-llm."""
    return [await status(record) for record in await _records()]


async def status(record: Record) -> StoredMlcModel:
    blobs = [await read(file) for file in record.files]
    here = [file for file, blob in zip(record.files, blobs, strict=True) if blob is not None]
    return StoredMlcModel(
        source=record.source,
        name=record.name,
        size=record.weights_size,
        stored=sum(file.size or 0 for file in here),
        ready=len(here) == len(record.files),
    )


async def delete(source: str) -> None:
    """Remove a model's files, but for those that another stored model uses too."""
    records = {record.source: record for record in await _records()}
    if (record := records.pop(source, None)) is None:
        raise ModelError(f"{source} is not stored. Stored are: {', '.join(records) or 'none'}.")
    shared = {file.url for other in records.values() for file in other.files}
    await discard([file for file in record.files if file.url not in shared])
    async with _database() as database:
        await database.change([], lambda: {_key(source): None})


async def remember(record: Record) -> None:
    def write(existing: list[str]) -> dict[str, str]:
        for text in existing:
            Record.loads(text)  # Refuses to overwrite a newer format.
        return {_key(record.source): record.dumps()}

    async with _database() as database:
        await database.change([_key(record.source)], write)


async def read(file: CachedFile) -> Any | None:
    """The file as a Blob, if it is cached and has the right size."""
    from ...browser import webllm_cache

    blob = await webllm_cache.get(file.scope, file.url)
    return blob if blob is not None and file.size in (None, blob.size) else None


async def discard(files: list[CachedFile]) -> None:
    from ...browser import webllm_cache

    for file in files:
        await webllm_cache.remove(file.scope, file.url)


async def _records() -> list[Record]:
    if not (await current()).disk.durable:
        return []
    async with _database() as database:
        [texts] = await database.read(_MODELS)
    return [Record.loads(text) for text in texts]


@asynccontextmanager
async def _database() -> AsyncIterator[Database]:
    database = await here().open_database("web-llm")
    try:
        yield database
    finally:
        database.close()


def _key(source: str) -> str:
    return _MODELS + json.dumps(source)  # Quoted: a key that ends in "/" would select a prefix.
