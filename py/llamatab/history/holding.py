"""A history for an application, which keeps in memory what a full disk refuses."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from ..conversation import Conversation, Message
from ..conversation.message import Json
from ..errors import LlamatabError, StorageError
from . import records
from .layout import Snapshot
from .storage import History, Summary

_SECONDS_BETWEEN_RETRIES = 3.0


@dataclass
class _Condition:
    """What the disk must still hold for a record to be written, and what to do otherwise."""

    old: object
    redo: Callable[[], object] | None = None


class HoldingHistory(History):
    """What `keep` or `keep_record` cannot write is held, and tried again until it is stored.

    Meanwhile it is listed, read and exported as if it were stored.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.failure: str | None = None
        """Why something is held, for as long as anything is."""
        self.on_failure_change: Callable[[], object] = lambda: None
        self.held: dict[str, Conversation] = {}
        """The chats that have unsaved changes, by id."""
        self._kept: WeakSet[Conversation] = WeakSet()
        self._unwritten: dict[tuple[str, str], object] = {}
        self._conditions: dict[tuple[str, str], _Condition] = {}
        self._record_lock = asyncio.Lock()
        self._retrying: asyncio.Future[None] | None = None

    async def keep(self, chat: Conversation) -> None:
        """Save a chat. From now on, a save of it that fails holds it and raises nothing."""
        self._kept.add(chat)
        await self.save(chat)

    async def keep_record(self, kind: str, key: str, value: object) -> None:
        """Store a record, or with None erase it. Of calls that pile up, only the last writes."""
        self._unwritten[kind, key] = value
        self._conditions.pop((kind, key), None)
        await self._write_record(kind, key)

    async def keep_instead(
        self,
        kind: str,
        key: str,
        old: object,
        new: object,
        redo: Callable[[], object] | None = None,
    ) -> bool:
        """`keep_record`, but False and nothing written if the record is no longer `old`.

        If `new` is held, and another tab then writes first, it is dropped and `redo` is called.
        """
        if (kind, key) not in self._unwritten:
            self._conditions[kind, key] = _Condition(old)
        if condition := self._conditions.get((kind, key)):
            condition.redo = redo
        self._unwritten[kind, key] = new
        return await self._write_record(kind, key)

    def is_unsaved(self, chat: Conversation, message: Message) -> bool:
        if self.held.get(chat.id) is not chat:
            return False
        return self._saved.get(chat, Snapshot()).messages.get(message.id) is not message

    def was_deleted(self, chat: Conversation) -> bool:
        """For a chat that `refresh` did not find: whether it had been stored before."""
        return chat in self._saved

    async def retry(self) -> None:
        for chat in list(self.held.values()):
            await chat.save()
        for place in list(self._unwritten):
            condition = self._conditions.get(place)
            if not await self._write_record(*place) and condition and condition.redo:
                condition.redo()
        self._note_success()

    async def save(self, chat: Conversation) -> None:
        try:
            await super().save(chat)
        except StorageError as error:
            if chat not in self._kept:
                raise
            if chat.saver:  # Otherwise it was deleted meanwhile.
                self.held[chat.id] = chat
                self._note_failure(error)
        else:
            if self.held.get(chat.id) is chat:
                del self.held[chat.id]
                self._note_success()

    async def summaries(self) -> list[Summary]:
        stored = await super().summaries()
        if not self.held:
            return stored
        held = [Summary(c.id, c.title, c.pinned, c.updated) for c in self.held.values()]
        found = [*held, *(summary for summary in stored if summary.id not in self.held)]
        return sorted(found, key=lambda summary: (not summary.pinned, -summary.updated))

    async def load(self, chat_id: str) -> Conversation:
        return self.held.get(chat_id) or await super().load(chat_id)

    async def refresh(self, chat: Conversation) -> bool:
        held = self.held.get(chat.id)
        if held is None or held is chat:
            return await super().refresh(chat) or chat.id in self.held
        records.apply_header(chat, Snapshot.of(held).header)
        chat.restore(held, held.leaf)
        return True

    async def delete(self, chat_id: str) -> Conversation:
        if held := self.held.get(chat_id):
            held.saver = None
        deleted = await super().delete(chat_id)
        self.held.pop(chat_id, None)
        self._note_success()
        return deleted

    async def clear(self) -> None:
        self.held.clear()
        self._unwritten.clear()
        self._conditions.clear()
        await super().clear()
        self._note_success()

    async def get(self, kind: str, key: str, default: Any = None) -> Any:
        if (kind, key) not in self._unwritten:
            return await super().get(kind, key, default)
        return default if (value := self._unwritten[kind, key]) is None else value

    async def all(self, kind: str) -> Json:
        before = dict(self._unwritten)
        return self._overlaid({kind: await super().all(kind)}, before)[kind]

    async def records(self, *, on_skip: Callable[[str], object] | None = None) -> dict[str, Json]:
        before = dict(self._unwritten)
        return self._overlaid(await super().records(on_skip=on_skip), before)

    def close(self) -> None:
        if self._retrying:
            self._retrying.cancel()
        super().close()

    def _overlaid(
        self, stored: dict[str, Json], before: dict[tuple[str, str], object]
    ) -> dict[str, Json]:
        for (kind, key), value in (before | self._unwritten).items():
            if value is None:
                stored.get(kind, {}).pop(key, None)
            else:
                stored.setdefault(kind, {})[key] = value
        return stored

    async def _write_record(self, kind: str, key: str) -> bool:
        """False if the value was dropped, because the disk did not hold what was expected."""
        async with self._record_lock:
            if (place := (kind, key)) not in self._unwritten:
                return True
            value, written = self._unwritten[place], True
            try:
                if condition := self._conditions.get(place):
                    written = await self.replace(kind, key, condition.old, value)
                else:
                    await (self.remove(kind, key) if value is None else self.put(kind, key, value))
            except LlamatabError as error:
                self._note_failure(error)
                return True
            if self._unwritten.get(place, self) is value:
                del self._unwritten[place]
                self._conditions.pop(place, None)
                self._note_success()
                return written
            if written and condition:  # A later value waits, and follows this one.
                condition.old = value
            return True

    def _note_failure(self, error: LlamatabError) -> None:
        self.failure = str(error)
        self.on_failure_change()
        if not self._retrying or self._retrying.done():
            self._retrying = asyncio.ensure_future(self._retry_until_stored())

    def _note_success(self) -> None:
        if self.failure and not (self.held or self._unwritten):
            self.failure = None
            self.on_failure_change()

    async def _retry_until_stored(self) -> None:
        while self.failure:
            await asyncio.sleep(_SECONDS_BETWEEN_RETRIES)
            await self.retry()
            self.on_failure_change()  # Some of it may be stored now.
