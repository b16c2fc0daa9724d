"""A database of text records, and one that lives in memory."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Protocol

Writes = Mapping[str, str | None]
"""New values by key, in order. None deletes the key or, if it ends in "/", all keys under it."""


class Database(Protocol):
    """Text keys and one-line text values. A selector is a key, or a prefix that ends in "/"."""

    persistent: bool

    async def read(self, *selectors: str) -> Sequence[list[str]]:
        """The values of each selector, from one transaction."""

    def pages(self, prefix: str) -> AsyncIterator[list[tuple[str, str]]]:
        """Keys and values under a prefix, a bounded number at a time."""

    async def change(self, selectors: Sequence[str], decide: Callable[..., Writes]) -> None:
        """In one transaction, pass each selector's values to `decide` and write what it returns."""

    def announce(self, news: str) -> None:
        """Tell the other tabs."""

    def listen(self, receive: Callable[[str], None]) -> None: ...

    def close(self) -> None: ...


class MemoryDatabase:
    """For CPython, and for browsers that refuse IndexedDB."""

    persistent = False

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    async def read(self, *selectors: str) -> list[list[str]]:
        return [[self.values[key] for key in self._keys(selector)] for selector in selectors]

    async def pages(self, prefix: str) -> AsyncIterator[list[tuple[str, str]]]:
        yield [(key, self.values[key]) for key in self._keys(prefix)]

    async def change(self, selectors: Sequence[str], decide: Callable[..., Writes]) -> None:
        for selector, value in decide(*await self.read(*selectors)).items():
            if value is not None:
                self.values[selector] = value
                continue
            for key in self._keys(selector):
                del self.values[key]

    def announce(self, news: str) -> None:
        """No other tab shares this memory."""

    def listen(self, receive: Callable[[str], None]) -> None:
        """No other tab shares this memory."""

    def close(self) -> None:
        self.values.clear()

    def _keys(self, selector: str) -> list[str]:
        if selector.endswith("/"):
            return sorted(key for key in self.values if key.startswith(selector))
        return [selector] if selector in self.values else []
