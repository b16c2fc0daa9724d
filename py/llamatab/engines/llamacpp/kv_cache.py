"""Keeps a long conversation's KV state on disk, so that it is never prefilled twice.

A file is: magic, format version, model fingerprint, token count, int32 tokens, llama.cpp's state.
It is only a cache. One that does not match, or cannot be read, is passed over.
"""

from __future__ import annotations

import asyncio
import struct
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING

from ...environment import current
from ...errors import LlamatabError
from ...platform.storage import Blob
from ...store import cache

if TYPE_CHECKING:
    from ...browser.wllama import Worker
    from .setup import Setup

FEWEST_TOKENS = 256  # fewer are quick to read again
LARGEST_STATE = 512 << 20
TOTAL_SIZE = 1 << 30
_PREFIX = "kv-"
_MAGIC, _VERSION = b"LTKV", 1
_HEADER = struct.Struct("<4sI32sI")
_NO_EFFECT_ON_STATE = ("n_threads", "n_ctx", "n_batch", "n_ubatch", "warmup", "n_ctx_checkpoints")

_writes: set[asyncio.Future[None]] = set()


def _file_name(key: str) -> str:
    return _PREFIX + sha256(str(key).encode(errors="replace")).hexdigest()[:32]


async def flush() -> None:
    """Wait for the writes under way, however they end."""
    if _writes:
        await asyncio.wait(_writes)


async def drop_kv_cache(cache_key: str) -> None:
    """Delete what is kept under a `cache_key`. It holds the conversation's tokens."""
    await flush()  # or a write under way would bring the file back
    with suppress(LlamatabError):
        await cache.delete(_file_name(cache_key))


class KvCache:
    def __init__(self, worker: Worker, setup: Setup) -> None:
        self._worker = worker
        self._enabled = not setup.draft  # A draft model has state of its own.
        params = {k: v for k, v in setup.params().items() if k not in _NO_EFFECT_ON_STATE}
        weights = [*setup.shards, *(blob for blob, _ in setup.loras)]
        files = [(blob.size, getattr(blob, "lastModified", None)) for blob in weights]
        identity = (setup.info.name, files, setup.compat, sorted(params.items()))
        self._fingerprint = sha256(repr(identity).encode()).digest()
        self._model = setup.info.name
        self._key: str | None = None  # whose tokens the engine holds

    async def switch_to(self, key: str | None) -> None:
        """Called before each request. None stands for a request that must not be kept."""
        previous, self._key = self._key, key
        if key is None or key == previous or not self._enabled:
            return
        await flush()
        with suppress(LlamatabError, struct.error):
            if (file := await cache.read(_file_name(key))) is not None:
                await self._restore(file)

    async def _restore(self, file: Blob) -> None:
        blobs = (await current()).blobs
        *identity, count = _HEADER.unpack(await blobs.read(file, 0, _HEADER.size))
        if identity == [_MAGIC, _VERSION, self._fingerprint]:
            start = _HEADER.size + 4 * count
            tokens = struct.unpack(f"<{count}i", await blobs.read(file, _HEADER.size, start))
            state = {"tokens": tokens, "state": file.slice(start)}
            await self._worker.command("restoreState", state)

    def save_soon(self, tokens: int) -> None:
        """Copy the state before any later request runs, and write it in the background."""
        if self._enabled and self._key is not None and tokens >= FEWEST_TOKENS:
            copied = self._worker.command("saveState", LARGEST_STATE)
            write = asyncio.ensure_future(self._write(self._key, copied, set(_writes)))
            _writes.add(write)
            write.add_done_callback(_writes.discard)

    async def _write(
        self, key: str, copied: asyncio.Future[object], earlier: set[asyncio.Future[None]]
    ) -> None:
        with suppress(LlamatabError):
            saved = await copied
            if earlier:
                await asyncio.wait(earlier)
            if isinstance(saved, dict):
                tokens = saved["tokens"]
                header = _HEADER.pack(_MAGIC, _VERSION, self._fingerprint, len(tokens))
                file = (await current()).blobs.join([header, bytes(tokens), saved["state"]])
                await cache.write(_file_name(key), file, model=self._model)
                await _drop_oldest()


async def _drop_oldest() -> None:
    entries = [entry for entry in await cache.entries() if entry.key.startswith(_PREFIX)]
    total = 0
    for entry in reversed(entries):
        total += entry.size
        if total > TOTAL_SIZE:
            await cache.delete(entry.key)
