"""Text boxes whose content is a draft, so that it outlives the panel, the chat and the page."""

from ..ui.actions import NO_REDRAW, Event, call
from ..ui.html import Html, h
from .session import Session


def typed(session: Session, event: Event, key: str, keep_empty: bool = False) -> object:
    """The `on_input` of any control. An emptied box has no draft, unless `keep_empty`."""
    session.drafts.set(key, event.value if event.value or keep_empty else None)
    return NO_REDRAW


def textarea(session: Session, key: str, saved: str | None = None, **attributes: object) -> Html:
    """Shows the draft under `key`, or else `saved`. Discard the draft once it has been used."""
    text = session.drafts.get(key, saved or "")
    return h.textarea(text, on_input=call(typed, key, saved is not None), **attributes)


def line(session: Session, key: str, saved: str | None = None, **attributes: object) -> Html:
    """Like `textarea`, for one line."""
    text = session.drafts.get(key, saved or "")
    return h.input(value=text, on_input=call(typed, key, saved is not None), **attributes)
