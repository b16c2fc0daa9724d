"""Saving chats, finding them, and keeping their list."""

import asyncio
from typing import Any, Literal

from llamatab.conversation import Conversation
from llamatab.errors import StorageError

from . import branches, records
from .session import Session

_BLANK = ("app", "new-chat")


class _Listing:
    """Counts the readings of the list, so that a slow one cannot replace a later one."""

    count = 0


async def start(session: Session) -> None:
    """Read the list, and begin with a chat that has no messages."""
    session.conversation = session.blank = blank = _new_chat(session)
    reading = records.read(session, *_BLANK, dict[str, Any]())
    kept, _ = await asyncio.gather(reading, read_list(session))
    match kept:
        case {"system": str(system), "settings": dict(settings)}:
            blank.system, blank.settings = system, settings


def _new_chat(session: Session) -> Conversation:
    _, request_options = site_options(session)
    return session.history.new(session.site.get("system"), settings={"options": request_options})


def site_options(session: Session) -> tuple[dict[str, Any], dict[str, Any]]:
    """The publisher's settings, as load options and request options."""
    if not (settings := session.site.get("settings")):
        return {}, {}
    from llamatab.options import LOAD_OPTIONS

    load = {name: value for name, value in settings.items() if name in LOAD_OPTIONS}
    return load, {name: value for name, value in settings.items() if name not in load}


def options_of(chat: Conversation, key: Literal["load", "options"]) -> dict[str, Any]:
    """A copy of a chat's options, under the table's names where a publisher used others."""
    from llamatab.options import LOAD_OPTIONS, REQUEST_OPTIONS

    table = LOAD_OPTIONS if key == "load" else REQUEST_OPTIONS
    names = {alias: option.name for option in table.values() for alias in option.aliases.split()}
    given = records.table(chat.settings, key)
    return {names.get(name, name): value for name, value in given.items()}


def in_memory(session: Session) -> list[Conversation]:
    """The chats that are on screen, being answered, or held because they could not be saved."""
    answering = [session.turn.conversation] if session.turn else []
    return list(dict.fromkeys([session.conversation, *answering, *session.history.held.values()]))


async def find(session: Session, chat_id: str) -> Conversation:
    """The one live object of a chat that is in memory, and otherwise a new one."""
    live = {chat.id: chat for chat in in_memory(session) if chat.saver}
    if chat_id in live:
        return live[chat_id]
    chat = Conversation(id=chat_id)
    if not await session.history.refresh(chat):
        raise StorageError("That chat is not in this browser. It may have been deleted.")
    return next((c for c in in_memory(session) if c.id == chat_id and c.saver), chat)


def begin(session: Session) -> None:
    """The chat on screen has a message now. If it was the blank one, another takes that place."""
    if session.conversation is session.blank:
        session.drafts.move(session.scope, session.conversation.id)
        session.blank = _new_chat(session)
        session.page.spawn(session.history.keep_record(*_BLANK, None))


async def save(session: Session, conversation: Conversation | None = None) -> None:
    """Store a chat, by default the one on screen, after any change to it.

    If the disk is full, the history holds the chat and the page says so.
    """
    chat = conversation or session.conversation
    if chat is session.blank and chat.leaf is None:
        kept = {"system": chat.system, "settings": chat.settings}
        await session.history.keep_record(*_BLANK, kept)
    elif chat.saver:  # Otherwise it has been deleted.
        if chat is session.conversation:
            begin(session)
        branches.remember(chat)
        await session.history.keep(chat)
        await read_list(session)


async def read_list(session: Session) -> None:
    listing = session.state(_Listing)
    listing.count = mine = listing.count + 1
    summaries = await session.history.summaries()
    if mine == listing.count:
        session.summaries = summaries
    session.page.refresh()
