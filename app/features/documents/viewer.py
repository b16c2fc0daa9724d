"""The Document panel: a document's text around one passage, which is marked."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from llamatab.documents.passages import PAGE_END
from llamatab.errors import LlamatabError

from ...ui.actions import call
from ...ui.html import Child, Html, h
from ...ui.widgets import button
from . import sources

if TYPE_CHECKING:
    from llamatab.documents import Document, Passage

    from ...core.session import Session

_STRETCH = 10_000
_WRAPPED = re.compile(r"(?<=[^\n]{60})(?<![.:!?])\n(?=\S)")


class _Shown:
    document: Document | None = None
    marked = (0, 0)
    span = (0, 0)


def show(session: Session, document: Document, start: int = 0, length: int = 0) -> None:
    shown = session.state(_Shown)
    shown.document, shown.marked = document, (start, start + length)
    shown.span = max(start - _STRETCH, 0), start + length + _STRETCH


async def find(session: Session, passage: Passage, collections: list[str]) -> None:
    """Show a passage in the document that holds it now."""
    kept, _ = await sources.kept(session, collections)
    attached = sources.attached(session.conversation.path)
    for document in [*attached, *kept, *await sources.published(session)]:
        if passage.name.startswith(document.name) and passage.text in document.text:
            in_place = document.text.startswith(passage.text, passage.start)
            start = passage.start if in_place else document.text.index(passage.text)
            show(session, document, start, len(passage.text))
            return
    raise LlamatabError(f"{passage.name} has been changed or removed since this reply.")


async def enter(session: Session) -> None:
    """Commands go to the page after the next draw, which is the one that brings the text."""
    session.page.refresh()
    session.page.command("scroll_to", id="cited")


def view(session: Session) -> Html:
    shown = session.state(_Shown)
    if (document := shown.document) is None:
        return Html()
    (first, last), (start, end) = shown.span, shown.marked
    return h.div(
        h.h3(h.bdi(document.name), class_="document-name"),
        first > 0 and button("Show earlier text", call(_move, -1), id="earlier-text"),
        h.div(
            document.pages and _page_mark(document, first),
            _text(document, first, start),
            end > start and h.mark(_text(document, start, end), id="cited"),
            _text(document, end, last),
            class_="verbatim",
            dir="auto",
        ),
        last < len(document.text) and button("Show later text", call(_move, 1), id="later-text"),
        class_="stack",
    )


def flowing(text: str) -> str:
    """A page's text without the breaks at the ends of its full lines, for a narrower column."""
    return _WRAPPED.sub(" ", text)


def _text(document: Document, start: int, end: int) -> Child:
    parts: list[Child] = []
    for number, page in enumerate(document.text[start:end].split(PAGE_END)):
        if number and document.pages and start < len(document.text):
            parts.append(_page_mark(document, start))
        parts.append(flowing(page) if document.pages else page)
        start += len(page) + 1
    return parts


def _page_mark(document: Document, at: int) -> Html:
    return h.span(f"Page {document.text.count(PAGE_END, 0, at) + 1}", class_="page-mark")


def _move(session: Session, direction: int) -> None:
    shown = session.state(_Shown)
    first, last = shown.span
    shown.span = (max(first - _STRETCH, 0), last) if direction < 0 else (first, last + _STRETCH)
