"""The list of chats: search, open, rename, pin, export and delete."""

import asyncio
import time
from collections.abc import Iterator

from llamatab.conversation import Conversation
from llamatab.history import Summary

from . import conversations, ui
from .state import state
from .ui.actions import Event, call
from .ui.html import Child, Html, h
from .ui.widgets import button, icon_button

_PAGE = 50
_UNDO_SECONDS = 15
_TYPING_PAUSE_SECONDS = 0.15
_EXPORTS = {
    "llamatab": "Export with all branches",
    "markdown": "Export as Markdown",
    "openai": "Export as OpenAI JSONL",
}
_AGES = ((1, "Today"), (2, "Yesterday"), (8, "Past week"), (31, "Past month"))


class _Sidebar:
    def __init__(self) -> None:
        self.query = ""
        self.results: list[Summary] | None = None
        self.limit = _PAGE
        self.menu: str | None = None
        self.renaming: str | None = None
        self.deleted: dict[str, tuple[conversations.Deleted, int]] = {}
        """Chats that Undo can still bring back, each with the toast that offers it."""


_sidebar = _Sidebar()


def title_of(chat: Summary | Conversation) -> str:
    return chat.title or "Untitled"


def items() -> list[tuple[str, Html]]:
    summaries = state.summaries if _sidebar.results is None else _sidebar.results
    rows = list(_rows(summaries[: _sidebar.limit]))
    note: Child = None
    if len(summaries) > _sidebar.limit:
        note = button(f"Show more ({len(summaries) - _sidebar.limit:,})", _more, kind="quiet")
    elif not summaries:
        searching = _sidebar.results is not None
        note = "No chat holds those words. Try fewer." if searching else "Your chats appear here."
    if note:
        rows.append(("chat-note", h.li(note, id="chat-note", class_="chat-note")))
    return rows


def _rows(summaries: list[Summary]) -> Iterator[tuple[str, Html]]:
    today = time.localtime()
    day_end = time.mktime((*today[:3], 24, 0, 0, 0, 0, -1))
    previous = None
    for summary in summaries:
        days = (day_end - summary.updated) / 86_400
        group = "Pinned" if summary.pinned else next((n for d, n in _AGES if days <= d), "Older")
        if group != previous:
            previous, key = group, f"group-{group.replace(' ', '-')}"
            yield key, h.li(group, id=key, class_="chat-group")
        yield f"chat-{summary.id}", _row(summary)


def _row(summary: Summary) -> Html:
    key = f"chat-{summary.id}"
    if _sidebar.renaming == summary.id:
        return h.li(_rename_form(summary), id=key, class_="chat-row")
    current = state.screen == "chat" and summary.id == state.conversation.id
    expanded = _sidebar.menu == summary.id
    return h.li(
        h.a(
            h.span(title_of(summary), class_="truncate", dir="auto"),
            summary.snippet and h.span(_marked(summary.snippet), class_="hint", dir="auto"),
            id=f"{key}-link",
            href=f"#/chat/{summary.id}",
            aria_current="page" if current else None,
            on_click=call(_open, summary.id, summary.message_id),
        ),
        icon_button(
            "more",
            "Chat options",
            call(_toggle_menu, summary.id),
            aria_expanded=expanded,
            aria_describedby=f"{key}-link",
        ),
        expanded and _menu(summary),
        id=key,
        class_=["chat-row", (current or expanded) and "current"],
    )


def _marked(snippet: str) -> Child:
    start = snippet.lower().find(_sidebar.query.lower())
    end = start + len(_sidebar.query)
    return snippet if start < 0 else [snippet[:start], h.mark(snippet[start:end]), snippet[end:]]


def _menu(summary: Summary) -> Html:
    pin = "Unpin" if summary.pinned else "Pin"
    entries = [
        ("edit", "Rename", call(_start_renaming, summary.id)),
        ("pin", pin, call(_toggle_pin, summary.id)),
        *(("download", label, call(_export, summary.id, name)) for name, label in _EXPORTS.items()),
        ("trash", "Delete", call(_delete, summary.id)),
    ]
    return h.div(
        [button(label, action, kind="quiet", symbol=symbol) for symbol, label, action in entries],
        class_="chat-menu",
        on_keydown=call(_close_menu, summary.id),
        data_keys="Escape",
    )


def _rename_form(summary: Summary) -> Html:
    return h.form(
        h.input(id="title", name="title", value=summary.title, aria_label="Title", dir="auto"),
        icon_button("check", "Save title", None, type="submit"),
        class_="row",
        on_submit=call(_rename, summary.id),
        on_keydown=call(_close_menu, summary.id),
        data_keys="Escape",
    )


async def new_chat(_event: Event) -> None:
    await conversations.show(None)
    ui.focus("message")


async def search(event: Event) -> None:
    _sidebar.query = query = event.value.strip()
    await asyncio.sleep(_TYPING_PAUSE_SECONDS if query else 0)
    if query == _sidebar.query:
        _sidebar.limit = _PAGE
        await _search_again()


async def _search_again() -> None:
    query = _sidebar.query
    results = await state.history.search(query) if query else None
    if query == _sidebar.query:
        _sidebar.results = results


def _more(_event: Event) -> None:
    _sidebar.limit += 4 * _PAGE


async def _open(_event: Event, chat_id: str, message_id: str | None) -> None:
    _sidebar.menu = None
    await conversations.show(chat_id, message_id=message_id)


def _toggle_menu(_event: Event, chat_id: str) -> None:
    _sidebar.menu = None if _sidebar.menu == chat_id else chat_id


def _close_menu(_event: Event, chat_id: str) -> None:
    _sidebar.menu = _sidebar.renaming = None
    ui.focus(f"chat-{chat_id}-link")


def close_open_menu() -> bool:
    """For an Escape from outside the menu, which opens without taking the focus."""
    if chat_id := _sidebar.menu:
        _close_menu(Event(), chat_id)
    return chat_id is not None


def _start_renaming(_event: Event, chat_id: str) -> None:
    _sidebar.renaming = chat_id
    ui.command("focus", id="title", select=True)


async def _rename(event: Event, chat_id: str) -> None:
    conversation = await conversations.find(chat_id)
    conversation.title = " ".join(event.form["title"].split()) or conversation.title
    await _keep(event, conversation)


async def _toggle_pin(event: Event, chat_id: str) -> None:
    conversation = await conversations.find(chat_id)
    conversation.pinned = not conversation.pinned
    await _keep(event, conversation)


async def _keep(event: Event, conversation: Conversation) -> None:
    await conversations.save(conversation)
    await _search_again()
    _close_menu(event, conversation.id)


async def _export(event: Event, chat_id: str, format: str) -> None:
    from .data.transfer import export

    await export(event, format, chat_id)
    _close_menu(event, chat_id)


async def _delete(_event: Event, chat_id: str) -> None:
    deleted = await conversations.delete(chat_id)
    undo = ("Undo", call(_undo_delete, chat_id))
    title = title_of(deleted.conversation)
    toast = ui.toast(f"Deleted “{title}”", button=undo, seconds=_UNDO_SECONDS)
    offered = {shown.id for shown in ui.toasts}
    _sidebar.deleted = {key: kept for key, kept in _sidebar.deleted.items() if kept[1] in offered}
    _sidebar.deleted[chat_id] = (deleted, toast)
    _sidebar.menu = None
    ui.focus(f"toast-{toast}-button")
    await _search_again()


async def _undo_delete(_event: Event, chat_id: str) -> None:
    if chat_id in _sidebar.deleted:
        deleted, toast = _sidebar.deleted[chat_id]
        await conversations.restore(deleted)
        ui.dismiss_toast(toast)
        await _search_again()
        ui.focus(f"chat-{chat_id}-link")
