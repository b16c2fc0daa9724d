"""Which chat is on screen: opening one, deleting one, and following what other tabs write."""

from functools import partial

import llamatab
from llamatab.conversation import Conversation
from llamatab.history import Change

from ..core import branches, chats, places
from ..core.session import Session
from ..ui.toasts import Undo
from . import composer, turns, view


class _Clicks:
    """Counts the chats that were asked for, so that a slow one cannot replace a later one."""

    count = 0


async def show(session: Session, chat_id: str | None, message_id: str | None = None) -> None:
    """Put a stored chat on screen, at one of its messages, or with `None` the blank one."""
    clicks = session.state(_Clicks)
    clicks.count = mine = clicks.count + 1
    go_to_chat = places.way_to_chat(session)
    chat = session.blank if chat_id is None else await chats.find(session, chat_id)
    was_empty = chat.leaf is None
    await _prepare_renderers(session, chat)
    await composer.read_drafts(session)
    sent_meanwhile = was_empty and chat.leaf is not None and session.conversation is chat
    if mine != clicks.count or sent_meanwhile:
        return
    answering = session.turn and session.turn.conversation is chat
    hidden = message_id and message_id in chat and chat[message_id] not in chat.path
    if message_id and hidden and not answering:
        branches.select(chat, message_id)
        session.page.spawn(chats.save(session, chat))
    go_to_chat()
    _put_on_screen(session, session.blank if chat_id is None else chat, message_id)


def _put_on_screen(session: Session, chat: Conversation, message_id: str | None = None) -> None:
    previous, session.conversation = session.conversation, chat
    view.open_at(session, message_id)
    composer.show_draft(session)
    if chat is not previous and session.panel:
        places.enter(session, session.panel)  # A panel shows one chat's settings.


async def _prepare_renderers(session: Session, chat: Conversation) -> None:
    await turns.prepare_renderers(session, "\n".join(m.text for m in chat if m.role == "assistant"))


async def delete(session: Session, chat_id: str) -> tuple[Conversation, Undo]:
    """Erase a chat with its drafts. Returns it, and what brings all of that back."""
    live = next((chat for chat in chats.in_memory(session) if chat.id == chat_id), None)
    was_open = live is session.conversation
    if live:
        await session.history.refresh(live)  # Another tab's last words come back with it too.
    stored = await session.history.delete(chat_id)
    chat = live or stored
    _leave(session, chat)
    drafts = await session.drafts.erase(chat_id)
    await chats.read_list(session)
    session.page.spawn(llamatab.drop_kv_cache(chat_id))

    async def undo() -> None:
        await session.history.keep(chat)
        await session.drafts.restore(drafts)
        await chats.read_list(session)
        if was_open and session.conversation is session.blank and session.screen == "chat":
            await show(session, chat_id)

    return chat, undo


def _leave(session: Session, chat: Conversation) -> None:
    chat.saver = None
    if session.task and session.turn and session.turn.conversation.id == chat.id:
        session.task.cancel()
    if session.conversation.id == chat.id:
        _put_on_screen(session, session.blank)


def watch_storage(session: Session) -> None:
    session.history.on_failure_change = session.page.refresh
    session.history.subscribe(partial(_changed_elsewhere, session))


def _changed_elsewhere(session: Session, change: Change) -> None:
    if change.kind == "chat":
        concerns_us = change.key in ("", *(chat.id for chat in chats.in_memory(session)))
        session.page.spawn(reload(session) if concerns_us else chats.read_list(session))


async def reload(session: Session) -> None:
    """Take in what an import or another tab has written."""
    for chat in chats.in_memory(session):
        if chat is session.blank or not chat.saver:
            continue
        if await session.history.refresh(chat):
            await _prepare_renderers(session, chat)
        elif session.history.was_deleted(chat):
            _leave(session, chat)
    await chats.read_list(session)
