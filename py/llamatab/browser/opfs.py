"""The store's files: in the origin private file system, or in Blobs where there is none."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import js
from pyodide.ffi import JsException, JsProxy, to_js

from llamatab.browser import assets, fetch
from llamatab.browser.fetch import js_object, settled
from llamatab.browser.indexeddb import IndexedDatabase
from llamatab.browser.locks import TabLocks, WebLocks
from llamatab.errors import StorageError
from llamatab.platform.database import Database, MemoryDatabase
from llamatab.platform.device import device_memory
from llamatab.platform.engines import Features
from llamatab.platform.http import Interrupted
from llamatab.platform.storage import Blob, DiskFull, OnSize, Platform, Saved, Space

_REPORT_SECONDS = 0.1
# NoModificationAllowedError: a tab that has just closed may hold its file for a moment longer.
_PASSING_ERRORS = ("TypeError", "TimeoutError", "AbortError", "NoModificationAllowedError")


async def open_platform() -> Platform:
    client = await assets.import_js("storage/client.js")
    database: Database | None = None
    if await client.hasFileSystem():
        with suppress(StorageError):
            database = await IndexedDatabase.open("models")
    durable = database is not None
    if database is None:
        database = MemoryDatabase()
    gibibytes = getattr(js.navigator, "deviceMemory", None)
    return Platform(
        disk=FileDisk(client) if durable else MemoryDisk(client),
        blobs=Blobs(client),
        database=database,
        locks=WebLocks(client) if durable else TabLocks(),
        request=functools.partial(fetch.request, client),
        site_url=assets.url(""),
        site_config=assets.site_config,
        device_memory=device_memory(js.navigator.userAgent, gibibytes),
        features=_features,
    )


async def _features() -> Features:
    from llamatab.browser import wllama  # listing models does not need the engine's driver

    return await wllama.features()


def _explain(error: Any) -> StorageError:
    if error.name == "QuotaExceededError":
        return DiskFull("The browser's storage is full. Delete a model, then try again.")
    return StorageError(
        f"The browser could not use a file ({error.message.rstrip('.')}). "
        "It may have been changed or removed meanwhile. Try again."
    )


async def _checked(promise: Awaitable[Any]) -> Any:
    try:
        return await settled(promise)
    except JsException as error:
        raise _explain(error) from error


def _raise_failure(result: Any, *, network: bool) -> None:
    if error := getattr(result, "error", None):
        passing = network and error.name in _PASSING_ERRORS
        raise Interrupted(error.message) if passing else _explain(error)


async def _run(worker: Any, operation: str, on_size: OnSize | None, **request: object) -> Any:
    running = asyncio.ensure_future(worker.run(operation, js_object(**request)))
    while not (await asyncio.wait([running], timeout=_REPORT_SECONDS))[0]:
        if on_size and worker.size:
            on_size(worker.size)
    return running.result()


class Blobs:
    def __init__(self, client: Any) -> None:
        self._client = client

    def join(self, pieces: Sequence[bytes | Blob]) -> Blob:
        if all(hasattr(piece, "path") for piece in pieces):
            return self._client.joinFiles(to_js(list(pieces)))
        return js.Blob.new(to_js(list(pieces)))

    async def read(self, blob: Blob, start: int, stop: int) -> bytes:
        data: bytes = (await _checked(blob.slice(start, stop).arrayBuffer())).to_bytes()
        return data

    def collect(self, value: object) -> list[Blob] | None:
        if self._is_blob(value):
            return [value]
        if isinstance(value, list | tuple | JsProxy) and hasattr(value, "__iter__"):
            items = list(value)
            return items if all(map(self._is_blob, items)) else None
        return None

    @staticmethod
    def _is_blob(value: object) -> bool:
        return isinstance(value, JsProxy) and bool(js.Blob.prototype.isPrototypeOf(value))


class _Incoming:
    def __init__(self, disk: "_Disk", worker: Any, opened: Any) -> None:
        self._disk = disk
        self._worker = worker
        self.reply = fetch.to_reply(opened)

    async def save(self, path: str, *, keep: int, limit: int | None, on_size: OnSize) -> Saved:
        return await self._disk.save(self._worker, path, keep, on_size, hash=True, limit=limit)


class _Disk:
    """What both disks share: every write goes through a storage worker."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._hash_states: dict[str, tuple[int, Any]] = {}

    async def get(self, path: str) -> Blob | None:
        raise NotImplementedError

    async def _save(self, worker: Any, path: str, on_size: OnSize | None, **request: object) -> Any:
        raise NotImplementedError

    async def save(
        self, worker: Any, path: str, keep: int, on_size: OnSize | None, **request: object
    ) -> Saved:
        existing = await self.get(path) if keep else js.Blob.new()
        if existing is None or existing.size < keep:
            raise Interrupted("the browser removed the partial file")
        hashed, state = self._hash_states.pop(path, (0, None))
        request |= {"kept": existing.slice(0, keep), "state": state if hashed == keep else None}
        result = await self._save(worker, path, on_size, **request)
        if result.error and hasattr(result, "state"):
            self._hash_states[path] = result.size, result.state
        _raise_failure(result, network="body" not in request)
        return Saved(result.size, getattr(result, "sha256", ""))

    @asynccontextmanager
    async def _worker(self) -> AsyncIterator[Any]:
        worker = self._client.StorageWorker.take()
        try:
            yield worker
        finally:
            await settled(worker.release())

    @asynccontextmanager
    async def download(self, url: str, headers: Mapping[str, str]) -> AsyncIterator[_Incoming]:
        async with self._worker() as worker:
            opened = await _run(
                worker, "open", None, url=url, headers=dict(headers), timeoutMs=fetch.TIMEOUT_MS
            )
            _raise_failure(opened, network=True)
            yield _Incoming(self, worker, opened)

    async def write(
        self, path: str, body: Blob, *, digest: bool = False, on_size: OnSize | None = None
    ) -> Saved:
        async with self._worker() as worker:
            return await self.save(worker, path, 0, on_size, body=body, hash=digest)

    async def truncate(self, path: str, size: int) -> None:
        async with self._worker() as worker:
            await self.save(worker, path, size, None, body=js.Blob.new(), hash=False)

    async def digest(self, body: Blob, on_size: OnSize) -> str:
        async with self._worker() as worker:
            result = await _run(worker, "digest", on_size, body=body)
        _raise_failure(result, network=False)
        return str(result.sha256)

    def ask_to_persist(self) -> None:
        self._client.askToPersist()


class FileDisk(_Disk):
    durable = True

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._root = assets.storage_prefix().replace(":", "-") + "store/"

    async def get(self, path: str) -> Blob | None:
        return await _checked(self._client.getFile(self._root + path))

    async def names(self, folder: str) -> list[str]:
        return list(await _checked(self._client.listNames(self._root + folder)))

    async def remove(self, path: str) -> None:
        await _checked(self._client.remove(self._root + path))

    async def write(
        self, path: str, body: Blob, *, digest: bool = False, on_size: OnSize | None = None
    ) -> Saved:
        # Stored names are percent-encoded, so none of them ends like this.
        draft = path + "%"
        try:
            saved = await super().write(draft, body, digest=digest, on_size=on_size)
            await _checked(self._client.move(self._root + draft, self._root + path))
        except BaseException:
            await self.remove(draft)
            raise
        return saved

    async def space(self) -> Space | None:
        storage = js.navigator.storage
        if not hasattr(storage, "estimate"):
            return None
        estimate = await _checked(storage.estimate())
        return Space(int(estimate.usage), int(estimate.quota), await _checked(storage.persisted()))

    async def _save(self, worker: Any, path: str, on_size: OnSize | None, **request: object) -> Any:
        return await _run(worker, "save", on_size, path=self._root + path, **request)


class MemoryDisk(_Disk):
    durable = False

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._files: dict[str, Blob] = {}

    async def get(self, path: str) -> Blob | None:
        return self._files.get(path)

    async def names(self, folder: str) -> list[str]:
        return [path.rpartition("/")[2] for path in self._files if path.startswith(folder + "/")]

    async def remove(self, path: str) -> None:
        for name in [name for name in self._files if f"{name}/".startswith(f"{path}/")]:
            del self._files[name]

    async def space(self) -> Space | None:
        return None

    async def _save(self, worker: Any, path: str, on_size: OnSize | None, **request: object) -> Any:
        try:
            return await _run(worker, "save", on_size, **request)
        finally:
            # A download that is paused or cut off keeps its bytes. A failed copy keeps none.
            result = await settled(worker.stop())
            blob = getattr(result, "blob", None)
            if blob is not None and not ("body" in request and result.error):
                self._files[path] = js.File.new(js.Array.of(blob), path)
