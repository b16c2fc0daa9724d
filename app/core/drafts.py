"""Whatever a person has typed and not yet sent or saved.

A draft's key is a path, such as "CHAT/edit/MESSAGE" or "console". Each tab stores its own draft
of a key, so tabs never overwrite each other. A tab that has none shows one that another tab left,
and takes it over with the first change.

A tab that is reloading cannot be told from one that has closed. So a draft that is taken over is
only marked: its own tab gets it back, and other tabs hide it and later erase it.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from llamatab.errors import FormatError

if TYPE_CHECKING:
    from llamatab.history import Change
    from llamatab.history.holding import HoldingHistory

    from ..ui.page import Page

T = TypeVar("T")
Address = tuple[str, str]
"""A record's kind and key."""

_KIND = "draft"
# By kind of record, what to add to its key. Version 0.1 gave attachments a kind of their own.
_SUFFIXES = {_KIND: "", "draft-files": "/files"}
_SECONDS_TO_COME_BACK = 300


class Drafts:
    def __init__(self, history: HoldingHistory, tab: str, page: Page) -> None:
        self._history, self._tab, self._page = history, tab, page
        self._own: dict[str, object] = {}
        self._found: dict[str, dict[Address, object]] = {}
        """By key, what other tabs have left. The first of each is the one on show."""
        self._changed: set[str] = set()
        self._taken: dict[Address, object] = {}
        """What this tab took over. It is not shown again, even if the other tab keeps it."""
        history.subscribe(self._defend)

    async def read(self) -> None:
        """Take in what is stored. Call it before showing a field, and not while one is shown."""
        stored, self._found = await self._read(), {}
        for key, found in stored.items():
            for at, value in found.items():
                _, taken = _unmarked(value)
                if taken is None and self._taken.get(at) != value:
                    self._found.setdefault(key, {})[at] = value
                elif taken is not None and abs(time.time() - taken) >= _SECONDS_TO_COME_BACK:
                    self._page.spawn(self._history.keep_instead(*at, value, None), redraw=False)

    async def _read(self) -> dict[str, dict[Address, object]]:
        found: dict[str, dict[Address, object]] = {}
        for kind, suffix in _SUFFIXES.items():
            with suppress(FormatError):
                for name, value in (await self._history.all(kind)).items():
                    key, _, tab = name.rpartition("@") if "@" in name else (name, "", "")
                    if tab != self._tab:
                        found.setdefault(key + suffix, {})[kind, name] = value
                    elif key not in self._changed:
                        self._own[key], taken = _unmarked(value)
                        if taken is not None:
                            self._page.spawn(self._write(key, None), redraw=False)
        return found

    def __contains__(self, key: str) -> bool:
        return key in self._own or bool(self._found.get(key))

    def get(self, key: str, default: T) -> T:
        """The draft, or `default` if there is none of that type."""
        value = self._own.get(key, next(iter(self._found.get(key, {}).values()), None))
        return value if isinstance(value, type(default)) else default

    def set(self, key: str, value: object) -> None:
        """Keep any JSON as this tab's draft, or with `None` discard it."""
        others = self._found.pop(key, {})
        taken_over = None if key in self._own else next(iter(others.items()), None)
        if value is None and key not in self._own and not taken_over:
            return
        self._changed.add(key)
        self._taken.update([taken_over] if taken_over else [])
        if value is None:
            self._own.pop(key, None)
        else:
            self._own[key] = value
        self._page.spawn(self._write(key, taken_over), redraw=False)

    def move(self, scope: str, to: str) -> None:
        """Give the drafts at and under the key `scope` another beginning."""
        for key in filter(self.__contains__, _under(scope, self._own | self._found)):
            self.set(to + key.removeprefix(scope), self.get(key, object()))
            self.set(key, None)

    async def erase(self, scope: str) -> dict[Address, Any]:
        """Erase every tab's drafts at and under `scope`, and return them for `restore`."""
        erased: dict[Address, Any] = {}
        found = await self._read()
        for key in _under(scope, self._own | self._found | found):
            self._found.pop(key, None)
            erased |= found.get(key, {})
            if key in self._own:
                erased[self._address(key)] = self._own.pop(key)
                self._changed.add(key)
        for address in erased:
            await self._history.keep_record(*address, None)
        return erased

    async def restore(self, erased: dict[Address, Any]) -> None:
        for address, value in erased.items():
            if address == self._address(key := address[1].rpartition("@")[0]):
                self._own[key] = value
            await self._history.keep_record(*address, value)

    def _address(self, key: str) -> Address:
        return _KIND, f"{key}@{self._tab}"

    async def _write(self, key: str, taken_over: tuple[Address, object] | None) -> None:
        await self._history.keep_record(*self._address(key), self._own.get(key))
        if taken_over:
            (kind, name), value = taken_over
            marked = {"draft": value, "taken": time.time()} if "@" in name else None
            await self._history.keep_instead(kind, name, value, marked)

    def _defend(self, change: Change) -> None:
        """Another tab took over a draft that this one still shows, so both now have one."""
        key = change.key.rpartition("@")[0]
        if (change.kind, change.key) == self._address(key) and key in self._own:
            self._page.spawn(self._write(key, None), redraw=False)


def _unmarked(value: object) -> tuple[object, float | None]:
    """A stored draft, and when another tab took it over, if one did."""
    match value:
        case {"draft": draft, "taken": float(taken)}:
            return draft, taken
    return value, None


def _under(scope: str, keys: Iterable[str]) -> list[str]:
    return [key for key in keys if f"{key}/".startswith(f"{scope}/")]
