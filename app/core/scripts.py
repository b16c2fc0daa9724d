"""The one store of users' scripts, whether processors or tools.

A script is a record with a "name" and a "source". It is not "approved" if it came from a file.
Its key never changes, and a chat's settings list the keys that are on, in order.
"""

import asyncio
import os
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from llamatab.conversation import Conversation
from llamatab.errors import FormatError, StorageError
from llamatab.history import Change

from ..ui.html import Child
from ..ui.toasts import Undo
from ..ui.widgets import button, notice
from . import chats, records
from .session import Session

Script = dict[str, Any]


class Scripts(dict[str, Script]):
    """By key, as last read. A feature subclasses it, and gets it from `session.state`."""

    kind: ClassVar[str]
    """The kind of record, which is also what the user calls such a script."""
    setting: ClassVar[str]
    """The chat's setting that lists the keys."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._listening = False
        self._asked: tuple[str, int] | None = None
        """The script that the user was warned not to delete, and how many other chats use it."""

    def built_in(self, session: Session) -> dict[str, Script]:
        """Those that need no record. An edit of one is stored under the same key."""
        return {}

    def changed_elsewhere(self, session: Session) -> None:
        """Another tab's change has been read, and an open editor may want to follow it."""

    async def load(self, session: Session) -> None:
        """Read everything again: an import may have changed it."""
        if not self._listening:
            self._listening = True
            session.history.subscribe(partial(self._hear, session))
        async with self._lock:
            await self._read(session)

    def _hear(self, session: Session, change: Change) -> None:
        async def follow() -> None:
            async with self._lock:
                await self._read(session)
                self.changed_elsewhere(session)

        if change.kind == self.kind:
            session.page.spawn(follow())

    async def _read(self, session: Session) -> dict[str, object]:
        """Returns the records as they are stored, for a write to name the one that it replaces."""
        stored = await session.history.all(self.kind)
        self.clear()
        self.update(self.built_in(session))
        for key, script in stored.items():
            if isinstance(script, dict) and isinstance(script.get("source"), str):
                # Version 0.1 stored a tool under its name.
                self[key] = {**script, "name": str(script.get("name") or key)}
        return stored

    async def add(self, session: Session, name: str, source: str, *, approved: bool) -> str:
        """Store a new one, under a name that no other has. Returns its key."""
        async with self._lock:
            return await self._add(session, {"name": name, "source": source, "approved": approved})

    async def _add(self, session: Session, script: Script) -> str:
        name, taken = script["name"], {other["name"] for other in self.values()}
        names = (name if n == 1 else f"{name} {n}" for n in range(1, len(taken) + 2))
        key, free = os.urandom(6).hex(), next(n for n in names if n not in taken)
        self[key] = script | {"name": free}
        await session.history.keep_record(self.kind, key, self[key])
        return key

    async def change(
        self, session: Session, key: str, *, replacing: str | None = None, **fields: object
    ) -> None:
        """Set some fields, and leave the others as another tab may just have set them.

        `replacing` is the source that an edit began from. Any other is kept, as a copy.
        """
        async with self._lock:
            while not await self._try_change(session, key, replacing, fields):
                pass  # Another tab wrote between the reading and the writing.

    async def _try_change(
        self, session: Session, key: str, replacing: str | None, fields: Script
    ) -> bool:
        record, stored = (await self._read(session)).get(key), self.get(key)
        known = (replacing, fields.get("source"))
        if stored and replacing is not None and stored["source"] not in known:
            await self._keep_copy(session, stored)
        self[key] = script = {"name": "Untitled", **(stored or {}), **fields}

        def redo() -> None:
            session.page.spawn(self.change(session, key, replacing="", **script))

        return await session.history.keep_instead(self.kind, key, record, script, redo)

    async def _keep_copy(self, session: Session, script: Script) -> None:
        key = await self._add(session, script | {"name": f"{script['name']} (other version)"})
        session.page.toast(
            f"“{script['name']}” was also changed in another tab. "
            f"Nothing is lost: see “{self[key]['name']}”.",
            tone="warn",
        )

    def switched_on(self, session: Session, chat: Conversation) -> list[str]:
        """The keys in running order. One may name no script, if the chat was imported."""
        return records.names(chat.settings.get(self.setting))

    async def switch(self, session: Session, chat: Conversation, key: str, on: bool) -> None:
        others = [other for other in self.switched_on(session, chat) if other != key]
        chat.settings[self.setting] = [*others, key] if on else others
        await chats.save(session, chat)

    async def users(self, session: Session, key: str) -> dict[str, int]:
        """The ids of the chats that list a script, each with its place in that list."""
        settings = await session.history.chat_settings()
        settings |= {chat.id: chat.settings for chat in (session.blank, *chats.in_memory(session))}
        lists = {each: records.names(found.get(self.setting)) for each, found in settings.items()}
        return {chat_id: keys.index(key) for chat_id, keys in lists.items() if key in keys}

    async def count_other_users(self, session: Session, key: str) -> int:
        users = await self.users(session, key)
        return len(users.keys() - {session.conversation.id, session.blank.id})

    async def may_delete(self, session: Session, key: str) -> bool:
        """False the first time, if other chats use the script. `warning` then says so."""
        count = 0 if key in self.built_in(session) else await self.count_other_users(session, key)
        self._asked = (key, count) if count and self._asked != (key, count) else None
        return self._asked is None

    def withdraw_warning(self) -> None:
        self._asked = None

    def warning(self, key: str, delete: object, keep: object) -> Child:
        """`delete` asks `may_delete` again, and `keep` calls `withdraw_warning`."""
        if not self._asked or self._asked[0] != key:
            return None
        return notice(
            f"This {self.kind} is on in {other_chats(self._asked[1])}. "
            "Deleting it switches it off there too.",
            button("Delete anyway", delete, kind="danger"),
            button("Keep it", keep),
            tone="warn",
        )

    async def delete(self, session: Session, key: str) -> Undo:
        """Erase a script and switch it off in every chat. A built-in is only as it was at first."""
        async with self._lock:
            script, erased = self[key], False
            while not erased:  # Undo brings back another tab's last edit too.
                record, script = (await self._read(session)).get(key), self.get(key, script)
                erased = await session.history.keep_instead(self.kind, key, record, None)
            await self._read(session)
        original = self[key]["source"] if key in self else ""
        places = {} if key in self else await self.users(session, key)
        for chat_id in places:
            await self._place(session, chat_id, key, None)
        drafts = await session.drafts.erase(f"{self.kind}/{key}")

        async def undo() -> None:
            await self.change(session, key, replacing=original, **script)
            await session.drafts.restore(drafts)
            for chat_id, place in places.items():
                await self._place(session, chat_id, key, place)

        return undo

    async def _place(self, session: Session, chat_id: str, key: str, place: int | None) -> None:
        with suppress(StorageError, FormatError):  # The chat is gone, or cannot be read.
            blank = session.blank
            chat = blank if chat_id == blank.id else await chats.find(session, chat_id)
            keys = [other for other in self.switched_on(session, chat) if other != key]
            if place is not None:
                keys.insert(place, key)
            chat.settings[self.setting] = keys
            await chats.save(session, chat)


def other_chats(count: int) -> str:
    return "another chat" if count == 1 else f"{count:,} other chats"
