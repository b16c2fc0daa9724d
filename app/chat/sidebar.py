"""The list of chats: search, open, rename, pin, export and delete."""

import asyncio
import re
import time
from collections.abc import Iterator

from llamatab.conversation import Conversation
from llamatab.history import Summary

from ..core import chats, fields
from ..core.feature import features
from ..core.session import Session
from ..ui.actions import Event, call
from ..ui.html import Child, Html, h
from ..ui.widgets import badge, button, icon_button
from . import opening

_PAGE = 50
_TYPING_PAUSE_SECONDS = 0.15
_AGES = ((1, "Today"), (2, "Yesterday"), (8, "Past week"), (31, "Past month"))


class _Sidebar:
    def __init__(self) -> None:
        self.query = ""
        self.results: list[Summary] | None = None
        self.limit = _PAGE
        self.menu: str | None = None
        self.renaming: str | None = None


def title_of(chat: Summary | Conversation) -> str:
    return chat.title or "Untitled"


def items(session: Session) -> list[tuple[str, Html]]:
    sidebar = session.state(_Sidebar)
    summaries = session.summaries if sidebar.results is None else sidebar.results
    rows = list(_rows(session, summaries[: sidebar.limit]))
    note: Child = None
    if len(summaries) > sidebar.limit:
        note = button(f"Show more ({len(summaries) - sidebar.limit:,})", _more, kind="quiet")
    elif not summaries:
        searching = sidebar.results is not None
        note = "No chat holds those words. Try fewer." if searching else "Your chats appear here."
    if note:
        rows.append(("chat-note", h.li(note, id="chat-note", class_="chat-note")))
    return rows


def _rows(session: Session, summaries: list[Summary]) -> Iterator[tuple[str, Html]]:
    today = time.localtime()
    day_end = time.mktime((*today[:3], 24, 0, 0, 0, 0, -1))
    previous = None
    for summary in summaries:
        days = (day_end - summary.updated) / 86_400
        group = "Pinned" if summary.pinned else next((n for d, n in _AGES if days <= d), "Older")
        if group != previous:
            previous, key = group, f"group-{group.replace(' ', '-')}"
            yield key, h.li(group, id=key, class_="chat-group")
        yield f"chat-{summary.id}", _row(session, summary)


def _row(session: Session, summary: Summary) -> Html:
    key, sidebar = f"chat-{summary.id}", session.state(_Sidebar)
    if sidebar.renaming == summary.id:
        return h.li(_rename_form(session, summary), id=key, class_="chat-row")
    current = session.screen == "chat" and summary.id == session.conversation.id
    expanded = sidebar.menu == summary.id
    return h.li(
        h.a(
            h.span(title_of(summary), class_="truncate", dir="auto"),
            summary.snippet
            and h.span(_marked(summary.snippet, sidebar.query), class_="hint", dir="auto"),
            summary.id in session.history.held and badge("Not saved", "error"),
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
        expanded and _menu(session, summary),
        id=key,
        class_=["chat-row", (current or expanded) and "current"],
    )


def _marked(snippet: str, query: str) -> Child:
    words = "|".join(map(re.escape, sorted(query.split(), key=len, reverse=True)))
    pieces = re.split(f"({words})", snippet, flags=re.IGNORECASE) if words else [snippet]
    return [h.mark(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def _menu(session: Session, summary: Summary) -> Html:
    entries = [
        ("edit", "Rename", call(_start_renaming, summary.id)),
        ("pin", "Unpin" if summary.pinned else "Pin", call(_toggle_pin, summary.id)),
        *(entry for feature in features(session) for entry in feature.chat_menu(summary.id)),
        ("trash", "Delete", call(_delete, summary.id)),
    ]
    return h.div(
        [button(label, action, kind="quiet", symbol=symbol) for symbol, label, action in entries],
        class_="chat-menu",
        on_keydown=call(close_menu, summary.id),
        data_keys="Escape",
    )


def _rename_form(session: Session, summary: Summary) -> Html:
    attributes = {"id": "title", "name": "title", "aria_label": "Title", "dir": "auto"}
    return h.form(
        fields.line(session, f"{summary.id}/title", summary.title, **attributes),
        icon_button("check", "Save title", None, type="submit"),
        class_="row",
        on_submit=call(_rename, summary.id),
        on_keydown=call(_stop_renaming, summary.id),
        data_keys="Escape",
    )


async def new_chat(session: Session) -> None:
    await opening.show(session, None)
    session.page.focus("message")


async def search(session: Session, event: Event) -> None:
    sidebar = session.state(_Sidebar)
    sidebar.query = query = event.value.strip()
    await asyncio.sleep(_TYPING_PAUSE_SECONDS if query else 0)
    if query == sidebar.query:
        sidebar.limit = _PAGE
        await _search_again(session)


async def _search_again(session: Session) -> None:
    sidebar = session.state(_Sidebar)
    query = sidebar.query
    results = await session.history.search(query) if query else None
    if query == sidebar.query:
        sidebar.results = results


def _more(session: Session) -> None:
    session.state(_Sidebar).limit += 4 * _PAGE


async def _open(session: Session, chat_id: str, message_id: str | None) -> None:
    session.state(_Sidebar).menu = None
    await opening.show(session, chat_id, message_id)


def _toggle_menu(session: Session, chat_id: str) -> None:
    sidebar = session.state(_Sidebar)
    sidebar.menu = None if sidebar.menu == chat_id else chat_id


def close_menu(session: Session, chat_id: str) -> None:
    sidebar = session.state(_Sidebar)
    sidebar.menu = sidebar.renaming = None
    session.page.focus(f"chat-{chat_id}-link")


def close_open_menu(session: Session) -> bool:
    """For an Escape from outside the menu, which opens without taking the focus."""
    if chat_id := session.state(_Sidebar).menu:
        close_menu(session, chat_id)
    return chat_id is not None


def _start_renaming(session: Session, chat_id: str) -> None:
    session.state(_Sidebar).renaming = chat_id
    session.page.command("focus", id="title", select=True)


def _stop_renaming(session: Session, chat_id: str) -> None:
    session.drafts.set(f"{chat_id}/title", None)
    close_menu(session, chat_id)


async def _rename(session: Session, event: Event, chat_id: str) -> None:
    chat = await chats.find(session, chat_id)
    chat.title = " ".join(event.form["title"].split()) or chat.title
    await _keep(session, chat)
    _stop_renaming(session, chat_id)


async def _toggle_pin(session: Session, chat_id: str) -> None:
    chat = await chats.find(session, chat_id)
    chat.pinned = not chat.pinned
    await _keep(session, chat)
    close_menu(session, chat_id)


async def _keep(session: Session, chat: Conversation) -> None:
    await chats.save(session, chat)
    await _search_again(session)


async def _delete(session: Session, chat_id: str) -> None:
    session.state(_Sidebar).menu = None
    chat, restore = await opening.delete(session, chat_id)

    async def undo() -> None:
        await restore()
        await _search_again(session)
        session.page.focus(f"chat-{chat_id}-link")

    toast = session.page.toast(f"Deleted “{title_of(chat)}”", undo=undo)
    session.page.focus(f"toast-{toast}-button")
    await _search_again(session)
