"""Which chat is on screen, and keeping the list in step with storage and with other tabs."""

from typing import Any, NamedTuple

import llamatab
from llamatab.conversation import Conversation
from llamatab.history import Change

from . import drafts, records, screens, thread, ui
from .state import state
from .ui import markdown

_BLANK = ("app", "new-chat")

_blank: Conversation
_showing = object()
_listing = 0


class Deleted(NamedTuple):
    conversation: Conversation
    draft: dict[str, object]


async def start() -> None:
    """Read the list, and begin with a chat that has no messages."""
    global _blank
    _blank = _new_chat()
    kept: dict[str, Any] = await records.read(*_BLANK, {})
    match kept:
        case {"system": str(system), "settings": dict(settings)}:
            _blank.system, _blank.settings = system, settings
    state.conversation = _blank
    state.history.subscribe(_changed_elsewhere)
    await _read_list()


def _new_chat() -> Conversation:
    _, request_options = site_options()
    return state.history.new(state.site.get("system"), settings={"options": request_options})


def site_options() -> tuple[dict[str, Any], dict[str, Any]]:
    """The publisher's settings, as load options and request options."""
    if not (settings := state.site.get("settings")):
        return {}, {}
    from llamatab.options import LOAD_OPTIONS

    load = {name: value for name, value in settings.items() if name in LOAD_OPTIONS}
    return load, {name: value for name, value in settings.items() if name not in load}


def is_blank(conversation: Conversation) -> bool:
    return conversation is _blank


async def show(chat_id: str | None, *, message_id: str | None = None) -> None:
    """Put a stored chat on screen, at one of its messages, or with `None` the blank one."""
    global _showing
    _showing = mine = object()
    conversation = _blank if chat_id is None else await find(chat_id)
    if message_id and message_id in conversation and not state.busy:
        conversation.select(message_id)
    await _prepare_renderers(conversation)
    if mine is _showing:  # Otherwise a later click has overtaken this one.
        screens.go("chat")
        await _put_on_screen(conversation, message_id)


async def _put_on_screen(conversation: Conversation, message_id: str | None = None) -> None:
    previous, state.conversation = state.conversation, conversation
    thread.open_at(message_id)
    if conversation is not previous:
        screens.reenter_panel()
        await drafts.switch(None if is_blank(conversation) else conversation.id)


async def find(chat_id: str) -> Conversation:
    """The one live object for a chat that is on screen or answering, and otherwise a new one."""
    for conversation in _open_chats():
        if conversation.id == chat_id:
            return conversation
    return await state.history.load(chat_id)


def _open_chats() -> list[Conversation]:
    elsewhere = [state.turn.conversation] if state.turn and not state.visible_turn else []
    return [state.conversation, *elsewhere]


async def _prepare_renderers(conversation: Conversation) -> None:
    if await markdown.prepare("\n".join(m.text for m in conversation if m.role == "assistant")):
        thread.redraw_all()


async def save(conversation: Conversation | None = None) -> None:
    """Store a chat, by default the one on screen, after any change to it."""
    global _blank
    conversation = state.conversation if conversation is None else conversation
    if conversation is _blank and conversation.leaf is None:
        await state.history.put(*_BLANK, {"system": _blank.system, "settings": _blank.settings})
        return
    first_save = conversation is _blank
    if first_save:
        _blank = _new_chat()
        drafts.follow(conversation.id)
    await conversation.save()
    if first_save:
        await state.history.remove(*_BLANK)
    await _read_list()


async def reload() -> None:
    """Take in what an import or another tab has written."""
    for conversation in _open_chats():
        if is_blank(conversation):
            continue
        if await state.history.refresh(conversation):
            await _prepare_renderers(conversation)
        elif any(summary.id == conversation.id for summary in state.summaries):
            await _leave(conversation)
    await _read_list()


async def delete(chat_id: str) -> Deleted:
    """Erase a chat, and return it for `restore`."""
    for conversation in _open_chats():
        if conversation.id == chat_id:
            await _leave(conversation)
    deleted = Deleted(await state.history.delete(chat_id), await drafts.discard(chat_id))
    await _read_list()
    await llamatab.drop_kv_cache(chat_id)
    return deleted


async def restore(deleted: Deleted) -> None:
    await state.history.save(deleted.conversation)
    await drafts.restore(deleted.conversation.id, deleted.draft)
    await _read_list()


async def _leave(conversation: Conversation) -> None:
    if state.task and state.turn and state.turn.conversation is conversation:
        conversation.saver = None
        state.task.cancel()
    if state.conversation is conversation:
        await _put_on_screen(_blank)


async def _read_list() -> None:
    global _listing
    _listing += 1
    mine = _listing
    summaries = await state.history.summaries()
    if mine == _listing:
        state.summaries = summaries
    ui.refresh()


def _changed_elsewhere(change: Change) -> None:
    if change.kind == "chat":
        concerns_us = change.key in ("", *(conversation.id for conversation in _open_chats()))
        ui.spawn(reload() if concerns_us else _read_list())
