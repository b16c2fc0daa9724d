"""`History`: conversations and small records, kept in a database."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

from ..conversation import Conversation
from ..conversation.message import Json
from ..environment import here
from ..errors import FormatError, StorageError
from ..platform.database import Database, MemoryDatabase, Writes
from . import layout, records
from .layout import Snapshot
from .search import matches, terms_of


@dataclass(frozen=True)
class Summary:
    """A line in the list of chats."""

    id: str
    title: str
    pinned: bool
    updated: float
    snippet: str = ""
    """In a search result, the words around the match."""
    message_id: str | None = None
    """In a search result, the message that matched."""


@dataclass(frozen=True)
class Change:
    """Another tab wrote or deleted something. An empty `key` stands for many."""

    kind: str
    """"chat", or the kind of a record."""
    key: str


class History:
    """Made by `llamatab.history.open()`. Each change is one transaction."""

    def __init__(self, database: Database, *, notice: str | None = None) -> None:
        self.persistent = database.persistent
        self.notice = notice
        """Why nothing will outlive this tab, when that is so."""
        self._database = database
        self._saved: WeakKeyDictionary[Conversation, Snapshot] = WeakKeyDictionary()
        self._lock = asyncio.Lock()
        self._listeners: list[Callable[[Change], object]] = []
        self._unannounced: set[str] | None = None
        database.listen(self._receive)

    @classmethod
    async def open(cls, name: str = "history") -> Self:
        try:
            return cls(await here().open_database(name))
        except StorageError as error:
            advice = "Chats last only until this tab closes: export those you want to keep."
            return cls(MemoryDatabase(), notice=f"{error} {advice}")

    def new(
        self, system: str | None = None, *, title: str = "", settings: Json | None = None
    ) -> Conversation:
        """A chat that is stored from its first reply or `save()` on."""
        chat = Conversation(system, title=title, settings=settings)
        chat.saver = self.save
        return chat

    async def summaries(self) -> list[Summary]:
        """Every chat, pinned ones first and then the newest. Reads no messages."""
        (stored,) = await self._database.read("chat/")
        found = filter(None, map(_summary, stored))
        return sorted(found, key=lambda summary: (not summary.pinned, -summary.updated))

    async def chat_settings(self) -> dict[str, Json]:
        """Each stored chat's settings, by its id. Reads no messages."""
        found = {}
        async for page in self._database.pages("state/"):
            for key, value in page:
                with suppress(FormatError):
                    if isinstance(settings := layout.decode(value).get("settings"), dict):
                        found[key.removeprefix("state/")] = settings
        return found

    async def search(self, words: str) -> list[Summary]:
        """The chats that hold all these words anywhere, in the order of `summaries`."""
        if not (terms := terms_of(words)):
            return await self.summaries()
        hits = await matches(self._database, terms)
        return [
            replace(summary, snippet=hit.snippet, message_id=hit.message_id)
            for summary in await self.summaries()
            if (hit := hits[summary.id]).completes(terms, summary.title)
        ]

    async def load(self, chat_id: str) -> Conversation:
        chat = Conversation(id=chat_id)
        if not await self.refresh(chat):
            raise StorageError(f"There is no stored chat {chat_id!r}. It may have been deleted.")
        return chat

    async def refresh(self, chat: Conversation) -> bool:
        """Take in what other tabs wrote, keeping unsaved changes. False if it is not stored."""
        async with self._lock:
            stored = Snapshot.read(*await self._database.read(*layout.selectors(chat.id)))
            if not stored.header:
                return False
            now = Snapshot.of(chat)
            base = self._saved.get(chat, Snapshot(now.header))
            for key, message in stored.messages.items():
                if base.messages.get(key) == message:  # Unchanged messages keep their identity.
                    stored.messages[key] = base.messages[key]
            removed = base.messages.keys() - now.messages.keys()
            ours = {
                m.id: m for m in chat if m.status == "streaming" or base.messages.get(m.id) is not m
            }
            messages = {k: m for k, m in stored.messages.items() if k not in removed} | ours
            header = layout.rebase(base.header, now.header, stored.header)
            records.apply_header(chat, json.loads(records.dumps(header)))
            # A tab stays on its own branch, and follows what others add to the end of it.
            chat.restore(messages.values(), chat.leaf if chat.leaf in messages else header["leaf"])
            del stored.header["version"]
            self._saved[chat], chat.saver = stored, self.save
            return True

    async def save(self, chat: Conversation) -> None:
        """Write what has changed in a chat, and keep it from now on."""
        chat.saver = self.save
        async with self._lock:
            base, now = self._saved.get(chat, Snapshot()), Snapshot.of(chat)
            if base == now:
                return
            header_keys = layout.selectors(chat.id)[:2]
            await self._database.change(header_keys, partial(layout.writes, base, now))
            self._saved[chat] = now
        self._announce("chat", chat.id)

    async def delete(self, chat_id: str) -> Conversation:
        """Erase a chat and return it. To undo, `save` what was returned."""
        try:
            chat = await self.load(chat_id)
        except layout.DamagedError:
            chat = Conversation(id=chat_id)
        for open_chat in [held for held in self._saved if held.id == chat_id]:
            open_chat.saver = None  # A reply that is still streaming must not bring it back.
        async with self._lock:
            await self._database.change([], lambda: dict.fromkeys(layout.selectors(chat_id)))
            for open_chat in [held for held in self._saved if held.id == chat_id]:
                del self._saved[open_chat]
        self._announce("chat", chat_id)
        return chat

    async def clear(self) -> None:
        """Erase every chat and record."""
        prefixes = ("chat/", "state/", "message/", "extra/", "record/")
        for chat in self._saved:
            chat.saver = None
        async with self._lock:
            await self._database.change([], lambda: dict.fromkeys(prefixes))
            self._saved.clear()
        self._announce("chat", "")

    async def get(self, kind: str, key: str, default: Any = None) -> Any:
        (stored,) = await self._database.read(_prefix(kind) + layout.escape(key))
        return layout.decode(stored[0])["value"] if stored else default

    async def all(self, kind: str) -> Json:
        """The records of one kind, by key."""
        (stored,) = await self._database.read(_prefix(kind))
        return {record["key"]: record["value"] for record in map(layout.decode, stored)}

    async def records(self, *, on_skip: Callable[[str], object] | None = None) -> dict[str, Json]:
        """Every record, by kind and key. `on_skip` hears of those that cannot be read."""
        found: dict[str, Json] = {}
        for text in (await self._database.read("record/"))[0]:
            try:
                record = layout.decode(text)
            except FormatError as error:
                if on_skip is None:
                    raise
                on_skip(f"A stored setting or script: {error}")
            else:
                found.setdefault(record["kind"], {})[record["key"]] = record["value"]
        return found

    async def put(self, kind: str, key: str, value: object) -> None:
        """Store a small JSON value. Records of the kind "secret" are never exported."""
        await self._write(kind, key, _encode(kind, key, value))

    async def remove(self, kind: str, key: str) -> None:
        await self._write(kind, key, None)

    async def replace(self, kind: str, key: str, old: object, new: object) -> bool:
        """Store `new` if the record is still `old`, and say if it was. None is no record."""
        selector, replaced = _prefix(kind) + layout.escape(key), False

        def decide(stored: list[str]) -> Writes:
            nonlocal replaced
            found = layout.decode(stored[0])["value"] if stored else None
            # As text, because an import can hold NaN, which equals nothing.
            replaced = json.dumps(found, sort_keys=True) == json.dumps(old, sort_keys=True)
            return {selector: None if new is None else _encode(kind, key, new)} if replaced else {}

        await self._database.change([selector], decide)
        if replaced:
            self._announce(kind, key)
        return replaced

    def subscribe(self, listener: Callable[[Change], object]) -> Callable[[], None]:
        """Hear of other tabs' changes, until the returned function is called."""
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Tell other tabs of many changes once, at the end."""
        kinds: set[str] = set()
        self._unannounced = kinds
        try:
            yield
        finally:
            self._unannounced = None
            for kind in kinds:
                self._announce(kind, "")

    def close(self) -> None:
        self._database.close()

    async def _write(self, kind: str, key: str, value: str | None) -> None:
        selector = _prefix(kind) + layout.escape(key)

        def decide(stored: list[str]) -> Writes:
            for old in stored:
                with suppress(layout.DamagedError):
                    layout.decode(old)  # Refuses to write over a newer version's record.
            return {selector: value}

        await self._database.change([selector], decide)
        self._announce(kind, key)

    def _announce(self, kind: str, key: str) -> None:
        if self._unannounced is None:
            self._database.announce(json.dumps([kind, key]))
        else:
            self._unannounced.add(kind)

    def _receive(self, news: str) -> None:
        for listener in list(self._listeners):
            listener(Change(*json.loads(news)))


def _summary(stored: str) -> Summary | None:
    """Whatever its version: a chat that cannot be opened must not hide the others."""
    with suppress(ValueError):
        match json.loads(stored):
            case {"id": str(chat_id)} as record:
                title, updated = (
                    str(record.get("title", "")),
                    records.seconds(record.get("updated")),
                )
                return Summary(chat_id, title, record.get("pinned") is True, updated or 0.0)
    return None


def _encode(kind: str, key: str, value: object) -> str:
    return layout.encode({"kind": kind, "key": key, "value": value})


def _prefix(kind: str) -> str:
    if kind == "chat":
        raise FormatError('The kind "chat" stands for conversations. Choose another for records.')
    return f"record/{records.check_name(kind, 'The kind of record')}/"
