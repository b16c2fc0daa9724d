"""The Documents panel: keep collections, fill them, and switch them on for a chat."""

import asyncio
from collections.abc import AsyncIterator
from itertools import islice

from llamatab import documents
from llamatab.documents import Collection, Document, Step
from llamatab.documents.files import read_all
from llamatab.documents.readers import KINDS
from llamatab.errors import LlamatabError

from ...core import fields, files, places
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event, call
from ...ui.html import Child, Html, h
from ...ui.throttle import Throttle
from . import notes, room, sources, viewer

_MOST_LISTED = 200
_SECONDS_BETWEEN_DRAWS = 0.2
_NAME = "collection-name"


class _Shelf:
    def __init__(self) -> None:
        self.collections: dict[str, Collection] = {}
        self.adding: tuple[str, asyncio.Task[object] | None] | None = None
        """The collection that files are being added to, and the task that does it."""
        self.step = Step("", 0)
        self.outcomes: dict[str, list[str]] = {}
        """By collection, what the last adding did, and then each problem."""


async def enter(session: Session) -> None:
    session.state(_Shelf).collections = {
        name: await documents.open(name, history=session.history)
        for name in await documents.names(history=session.history)
    }


def view(session: Session) -> Html:
    return h.div(
        h.p(
            "A collection is kept in this browser. Switch one on, and this chat searches it for "
            f"each question. Add {KINDS}, as files, a folder or a ZIP.",
            class_="hint",
        ),
        bool(session.site.get("documents"))
        and widgets.notice("This site's own documents are searched in every chat."),
        [_card(session, each) for each in session.state(_Shelf).collections.values()],
        h.form(
            widgets.field("New collection", fields.line(session, _NAME, id=_NAME, name="name")),
            h.div(widgets.button("Create", symbol="plus")),
            class_="stack",
            on_submit=_create,
        ),
        class_="stack",
    )


def _card(session: Session, collection: Collection) -> Html:
    shelf, name, held = session.state(_Shelf), collection.name, collection.documents
    on = name in room.collections_of(session.conversation)
    summary, *problems = shelf.outcomes.get(name, [""])
    return h.div(
        h.div(
            h.div(widgets.switch(name, on, call(_switch, name)), class_="grow"),
            widgets.icon_button("trash", f"Delete {name}", call(_delete, name)),
            class_="row",
        ),
        _progress(shelf.step)
        if shelf.adding and shelf.adding[0] == name
        else _adders(session, name),
        summary and h.p(summary, class_="hint", role="status"),
        [
            h.p(each, class_="field-error")
            for each in [*collection.problems, *problems[:_MOST_LISTED]]
        ],
        bool(held)
        and h.details(
            h.summary(_counted(len(held))),
            h.ul([_row(name, document) for document in islice(held, _MOST_LISTED)]),
            len(held) > _MOST_LISTED
            and h.p(f"And {len(held) - _MOST_LISTED:,} more.", class_="hint"),
            class_="fold collection-files",
        ),
        class_="card stack",
        on_drop=call(_add_picked, name),
    )


def _counted(number: int) -> str:
    return f"{number:,} document{'s' * (number != 1)}"


def _adders(session: Session, name: str) -> Child:
    add = call(_add_picked, name)
    return h.div(
        widgets.file_button("Add files", add),
        widgets.file_button("Add a folder", add, webkitdirectory=True),
        bool(_attached(session))
        and widgets.button("Add this chat's files", call(_add_attached, name)),
        class_="row",
    )


def _progress(step: Step) -> Child:
    return h.div(
        h.div(
            h.span(f"Reading {step.name}", class_="truncate"),
            widgets.progress("Reading the files", step.fraction),
            class_="meter muted small grow",
        ),
        widgets.button("Stop reading", _stop, kind="quiet"),
        class_="row",
    )


def _row(name: str, document: str) -> Html:
    return h.li(
        widgets.button(
            h.span(document, class_="truncate"), call(_open, name, document), kind="quiet"
        ),
        widgets.icon_button("close", f"Remove {document}", call(_remove, name, document)),
    )


def _attached(session: Session) -> list[Document]:
    return sources.attached([*session.conversation.path, notes.unsent(session)])


async def _create(session: Session, event: Event) -> None:
    chat, name = session.conversation, event.form["name"].strip() or "My documents"
    await documents.open(name, history=session.history)
    session.drafts.set(_NAME, None)
    session.page.set_value(_NAME, "")
    await enter(session)
    await notes.use(session, chat, name, True)


async def _switch(session: Session, event: Event, name: str) -> None:
    await notes.use(session, session.conversation, name, event.checked)


async def _add_picked(session: Session, event: Event, name: str) -> None:
    shelf, redraw, problems = session.state(_Shelf), Throttle(session.page.refresh), list[str]()

    def on_progress(step: Step) -> None:
        shelf.step = step
        redraw.soon(_SECONDS_BETWEEN_DRAWS)

    reading = read_all(files.listed(event.files), problems.append, on_progress)
    await _add(session, name, reading, problems)


async def _add_attached(session: Session, name: str) -> None:
    async def each() -> AsyncIterator[Document]:
        for document in sources.by_name(_attached(session)).values():
            yield document

    await _add(session, name, each(), [])


async def _add(
    session: Session, name: str, reading: AsyncIterator[Document], problems: list[str]
) -> None:
    shelf, added, ending = session.state(_Shelf), 0, " The rest was not read: add it again."
    if shelf.adding:
        raise LlamatabError("Other files are still being read. Wait for them, or stop that.")
    shelf.adding, shelf.step = (name, asyncio.current_task()), Step("", 0)
    try:
        async for document in reading:
            await shelf.collections[name].put(document)
            added += 1
        ending = ""
    finally:
        shelf.adding = None
        shelf.outcomes[name] = [f"Added {_counted(added)}.{ending}", *problems]


def _stop(session: Session) -> None:
    if (adding := session.state(_Shelf).adding) and adding[1]:
        adding[1].cancel()


def _open(session: Session, name: str, document: str) -> None:
    viewer.show(session, session.state(_Shelf).collections[name].documents[document])
    places.open_panel(session, "document")


async def _remove(session: Session, name: str, document: str) -> None:
    collection = session.state(_Shelf).collections[name]
    removed = collection.documents[document]
    await collection.remove(document)
    session.page.toast(f"Removed {document}.", undo=lambda: collection.put(removed))


async def _delete(session: Session, name: str) -> None:
    shelf = session.state(_Shelf)
    if shelf.adding and shelf.adding[0] == name:
        raise LlamatabError(f"Files are still being added to {name}. Stop that first.")
    chat = session.conversation
    was_on = name in room.collections_of(chat)
    held = (await documents.open(name, history=session.history)).documents
    await documents.delete(name, history=session.history)
    shelf.outcomes.pop(name, None)
    await enter(session)
    await notes.use(session, chat, name, False)

    async def undo() -> None:
        collection = await documents.open(name, history=session.history)
        for document in held.values():
            await collection.put(document)
        await enter(session)
        if was_on and chat is session.conversation:
            await notes.use(session, chat, name, True)

    session.page.toast(f"Deleted {name}.", undo=undo)
