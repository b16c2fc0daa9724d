"""A database in IndexedDB: one object store of text, and a channel between tabs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import js
from pyodide.ffi import JsException, create_proxy

from ..errors import StorageError
from .assets import storage_prefix

_VERSION = 1
_STORE = "records"
_PAGE_SIZE = 2000
_PAST_EVERY_KEY = "\uffff"


class IndexedDatabase:
    """Implements `llamatab.platform.database.Database`."""

    persistent = True

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._channel = js.BroadcastChannel.new(connection.name)
        self._proxies: list[Any] = []
        # A newer version, in another tab, cannot upgrade the database while this one holds it.
        connection.onversionchange = self._keep(lambda event: connection.close())

    @classmethod
    async def open(cls, name: str) -> "IndexedDatabase":
        if not getattr(js, "indexedDB", None):
            raise StorageError("This browser has no IndexedDB.")
        with _explained():
            request = js.indexedDB.open(storage_prefix() + name, _VERSION)
        with _handling(request, "upgradeneeded", lambda: request.result.createObjectStore(_STORE)):
            await _finished(request, success="success", failure="error")
        return cls(request.result)

    async def read(self, *selectors: str) -> list[list[str]]:
        transaction, store = self._begin("readonly")
        requests = [store.getAll(_range(selector)) for selector in selectors]
        await _finished(transaction)
        return [_lines(request) for request in requests]

    async def pages(self, prefix: str) -> AsyncIterator[list[tuple[str, str]]]:
        after = prefix
        while True:
            transaction, store = self._begin("readonly")
            span = js.IDBKeyRange.bound(after, prefix + _PAST_EVERY_KEY, True)
            keys, values = store.getAllKeys(span, _PAGE_SIZE), store.getAll(span, _PAGE_SIZE)
            await _finished(transaction)
            page = list(zip(_lines(keys), _lines(values), strict=True))
            yield page
            if len(page) < _PAGE_SIZE:
                return
            after = page[-1][0]

    async def change(
        self, selectors: Sequence[str], decide: Callable[..., Mapping[str, str | None]]
    ) -> None:
        # Shielded: a cancelled caller must not take the handler from a running transaction.
        await asyncio.shield(self._change(selectors, decide))

    async def _change(
        self, selectors: Sequence[str], decide: Callable[..., Mapping[str, str | None]]
    ) -> None:
        transaction, store = self._begin("readwrite")
        requests = [store.getAll(_range(selector)) for selector in selectors]
        failures: list[Exception] = []

        # A transaction ends once it is idle, so this runs inside an event, not after an await.
        def write() -> None:
            try:
                with _explained():
                    for key, value in decide(*map(_lines, requests)).items():
                        if value is None:
                            store.delete(_range(key))
                        else:
                            store.put(value, key)
            except Exception as error:
                failures.append(error)
                transaction.abort()

        with _handling(requests[-1] if requests else store.count(""), "success", write):
            try:
                await _finished(transaction)
            except StorageError as error:
                raise (failures[0] if failures else error) from None

    def announce(self, news: str) -> None:
        self._channel.postMessage(news)

    def listen(self, receive: Callable[[str], None]) -> None:
        self._channel.onmessage = self._keep(lambda event: receive(event.data))

    def close(self) -> None:
        self._channel.close()
        self._connection.close()
        while self._proxies:
            self._proxies.pop().destroy()

    def _begin(self, mode: str) -> tuple[Any, Any]:
        with _explained():
            transaction = self._connection.transaction(_STORE, mode)
        return transaction, transaction.objectStore(_STORE)

    def _keep(self, handler: Callable[[Any], object]) -> Any:
        self._proxies.append(create_proxy(handler))
        return self._proxies[-1]


def _range(selector: str) -> Any:
    if selector.endswith("/"):
        return js.IDBKeyRange.bound(selector, selector + _PAST_EVERY_KEY)
    return selector


def _lines(request: Any) -> list[str]:
    """One string crosses from JavaScript far faster than a thousand."""
    joined: str = request.result.join("\n")
    return joined.split("\n") if joined else []


@contextmanager
def _handling(target: Any, event: str, handler: Callable[[], object]) -> Iterator[None]:
    proxy = create_proxy(lambda event: handler())
    target.addEventListener(event, proxy)
    try:
        yield
    finally:
        target.removeEventListener(event, proxy)
        proxy.destroy()


async def _finished(target: Any, *, success: str = "complete", failure: str = "abort") -> None:
    succeeded, ended = asyncio.Event(), asyncio.Event()
    with (
        _handling(target, success, succeeded.set),
        _handling(target, success, ended.set),
        _handling(target, failure, ended.set),
    ):
        await ended.wait()
    if not succeeded.is_set():
        raise _explain(target.error.name if target.error else "AbortError")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except JsException as error:
        raise _explain(error.name) from error


def _explain(name: str) -> StorageError:
    if name == "VersionError":
        return StorageError(
            "The stored chats were written by a newer llamatab, and were left untouched. "
            "Reload to update."
        )
    if name == "QuotaExceededError":
        return StorageError(
            "The browser's storage is full, so this change was not saved. "
            "Delete a model or some chats to make room."
        )
    if name == "InvalidStateError":
        return StorageError("The connection to the stored chats has closed. Reload the page.")
    return StorageError(f"The browser refused to use its storage for chats ({name}).")
