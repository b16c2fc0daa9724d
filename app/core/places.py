"""Opening the screens and side panels that features offer."""

from collections.abc import Callable
from importlib import import_module

from ..ui.actions import call
from ..ui.errors import explain
from ..ui.html import Child, Html, h, join
from ..ui.widgets import notice
from .feature import Place, features
from .session import Session


class _Entered(dict[str, str | None]):
    """The places that are ready to draw, each with the reason why it cannot, if there is one."""


class _Visits:
    """Counts the screens that were asked for."""

    count = 0


def offered(session: Session) -> dict[str, Place]:
    every = (place for feature in features(session) for place in feature.places)
    return {place.name: place for place in every if place.in_box or not session.in_box}


def link(session: Session, name: str, label: str) -> tuple[str, object] | None:
    """The (label, action) of a button that opens a screen, if a feature offers that screen."""
    return (label, call(go, name)) if name in offered(session) else None


def go(session: Session, name: str, detail: str = "") -> None:
    """Show "chat" or a screen. The screen finds `detail` in the session."""
    is_shown = (session.screen, session.detail) == (name, detail)
    session.screen, session.detail, session.drawer = name, detail, False
    if name != "chat":
        session.state(_Visits).count += 1
        session.panel = None
        if is_shown:  # It stays drawn, or its controls would be replaced under the user's hand.
            session.page.spawn(_prepare(session, name))
        else:
            enter(session, name)
        session.page.focus("screen")
    session.page.refresh()


def way_to_chat(session: Session) -> Callable[[], None]:
    """For slow work to call at its end. It shows the chat, unless a screen was opened since."""
    visits = session.state(_Visits)
    before = visits.count
    return lambda: go(session, "chat") if visits.count == before else None


def open_panel(session: Session, name: str | None) -> None:
    """Show a panel beside the chat, or close the panel."""
    closed, session.panel = session.panel, name
    if name:
        go(session, "chat")
        enter(session, name)
    session.page.focus("panel" if name else f"open-{closed}")
    session.page.refresh()


def toggle_panel(session: Session, name: str) -> None:
    open_panel(session, None if session.panel == name else name)


def enter(session: Session, name: str) -> None:
    """Have a place start afresh."""
    session.state(_Entered).pop(name, None)
    session.page.spawn(_prepare(session, name))


def _section_modules(session: Session, name: str) -> list[str]:
    parts = (section for feature in features(session) for section in feature.sections)
    return [section.module for section in parts if section.place == name]


async def _prepare(session: Session, name: str) -> None:
    try:
        for module in (offered(session)[name].module, *_section_modules(session, name)):
            if prepare := getattr(import_module(module), "enter", None):
                await prepare(session)
        session.state(_Entered)[name] = None
    except Exception as error:
        session.state(_Entered)[name] = explain(error)


def sections(session: Session, name: str) -> Child:
    """What other features add to a place. Its view decides where that goes."""
    return [import_module(module).view(session) for module in _section_modules(session, name)]


def content(session: Session, name: str) -> Html:
    entered = session.state(_Entered)
    if name not in entered:
        return h.p("Opening…", class_="muted")
    if (failure := entered[name]) is None:
        try:
            return join(import_module(offered(session)[name].module).view(session))
        except Exception as error:  # One broken view must not take the chat with it.
            failure = explain(error)
    return notice(failure, tone="error")
