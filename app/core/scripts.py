"""The one store of users' scripts, whether processors or tools.

A script is a record with a "name" and a "source". It is not "approved" if it came from a file.
Its key never changes, and a chat's settings list the keys that are on, in order.
"""

import os
from typing import Any, ClassVar

from llamatab.conversation import Conversation

from . import chats, records
from .session import Session

Script = dict[str, Any]


class Scripts(dict[str, Script]):
    """By key, as last read. A feature subclasses it, and gets it from `session.state`."""

    kind: ClassVar[str]
    """The kind of record."""
    setting: ClassVar[str]
    """The chat's setting that lists the keys."""

    def built_in(self, session: Session) -> dict[str, Script]:
        """Those that need no record. An edit of one is stored under the same key."""
        return {}

    async def load(self, session: Session) -> None:
        """Read everything again: another tab or an import may have changed it."""
        stored = await session.history.all(self.kind)
        self.clear()
        self.update(self.built_in(session))
        for key, script in stored.items():
            if isinstance(script, dict) and isinstance(script.get("source"), str):
                # Version 0.1 stored a tool under its name.
                self[key] = {**script, "name": str(script.get("name") or key)}

    async def add(self, session: Session, name: str, source: str, *, approved: bool) -> str:
        """Store a new one, under a name that no other has. Returns its key."""
        taken = {script["name"] for script in self.values()}
        names = (name if n == 1 else f"{name} {n}" for n in range(1, len(taken) + 2))
        key, free = os.urandom(6).hex(), next(n for n in names if n not in taken)
        await self.change(session, key, name=free, source=source, approved=approved)
        return key

    async def change(self, session: Session, key: str, **fields: object) -> None:
        self[key] = {**self.get(key, {}), **fields}
        await session.history.keep_record(self.kind, key, self[key])

    async def remove(self, session: Session, key: str) -> None:
        """Erase a record. A built-in script is then as it was at first."""
        await session.history.keep_record(self.kind, key, None)
        await self.load(session)

    def switched_on(self, session: Session, chat: Conversation) -> list[str]:
        """The keys in running order. One may name no script, if the chat was imported."""
        return records.names(chat.settings.get(self.setting))

    async def switch(self, session: Session, key: str, on: bool) -> None:
        """Switch a script on or off in the open chat."""
        chat = session.conversation
        others = [other for other in self.switched_on(session, chat) if other != key]
        chat.settings[self.setting] = [*others, key] if on else others
        await chats.save(session)
