"""Draws the whole page from the session, region by region."""

from ..core import places, records
from ..core.feature import Place, features
from ..core.session import Session
from ..ui.actions import call
from ..ui.html import Html, h, join
from ..ui.widgets import icon, icon_button
from . import attachments, composer, guidance, notices, offline, opening, sidebar, thread

BOX_ROUTE = "#/box"
THEME_RECORD = ("app", "theme")
_NEXT_THEME = {"system": "light", "light": "dark", "dark": "system"}


def draw(session: Session) -> None:
    page, site_title = session.page, session.site.get("title") or "llamatab"
    blank = session.screen == "chat" and session.conversation is session.blank
    attributes = {
        "data-screen": session.screen,
        "data-box": session.in_box or None,
        "data-panel": session.panel,
        "data-drawer": session.drawer or None,
        "data-covered": any(each.covers_thread(session) for each in features(session)) or None,
    }
    page.keep("attributes", id="app", attributes=attributes)
    page.keep("title", text=site_title if blank else f"{_heading(session)} · {site_title}")
    page.keep("route", hash=_route(session))
    page.keep("theme", name=session.theme)
    page.keep("unsaved", any=bool(session.history.failure))
    page.show("brand", join(site_title))
    page.show_list("chats", sidebar.items(session))
    page.show("links", _links(session))
    page.show("topbar", _topbar(session))
    page.show("notices", notices.view(session))
    page.show("toasts", notices.toasts_view(session))
    page.show("screen", _screen(session))
    page.show("panel", _panel(session))
    page.show("welcome", guidance.welcome_view(session))
    page.show("pending", guidance.pending_view(session))
    page.show("attachments", attachments.view(session))
    page.show("composer-bar", composer.bar_view(session))
    thread.draw(session)


def _route(session: Session) -> str:
    if session.in_box:
        return BOX_ROUTE  # It never changes, as the Back button belongs to the page around it.
    if session.screen != "chat":
        return "/".join(filter(None, ["#", session.screen, session.detail]))
    return "" if session.conversation is session.blank else f"#/chat/{session.conversation.id}"


async def follow_route(session: Session, route: str) -> None:
    """Show what an address names."""
    name, _, detail = route.removeprefix("#/").partition("/")
    if (place := places.offered(session).get(name)) and place.kind == "screen":
        await composer.read_drafts(session)
        places.go(session, name, detail)
    else:
        await opening.show(session, detail if name == "chat" else None)


def _heading(session: Session) -> str:
    if session.screen != "chat":
        return places.offered(session)[session.screen].title
    chat = session.conversation
    return "Chat" if chat is session.blank and not chat.title else sidebar.title_of(chat)


def _screen(session: Session) -> Html:
    if (name := session.screen) == "chat":
        return Html()
    return h.div(places.content(session, name), id=f"screen-{name}", class_="stack")


def _panel(session: Session) -> Html:
    if (name := session.panel) is None:
        return Html()
    return join(
        h.div(
            h.h2(places.offered(session)[name].title, id="panel-title"),
            icon_button("close", "Close panel", call(places.toggle_panel, name)),
            class_="panel-head",
        ),
        h.div(places.content(session, name), id=f"panel-{name}", class_="panel-body"),
    )


def _topbar(session: Session) -> Html:
    menu = icon_button("menu", "Menu", toggle_drawer, id="menu", kind="narrow-only")
    heading = h.h1(h.bdi(_heading(session)), class_="truncate")
    if session.screen != "chat":
        back = icon_button("close", "Back to the chat", call(places.go, "chat"))
        return join(menu, heading, back)
    offered = places.offered(session).values()
    panels = [place for place in offered if place.kind == "panel" and place.listed]
    return join(
        menu,
        heading,
        icon_button("plus", "New chat", sidebar.new_chat, kind="narrow-only"),
        [_panel_button(session, place) for place in panels if not place.in_sidebar],
    )


def _panel_button(session: Session, place: Place) -> Html:
    """A panel is in use when the chat's setting of the same name holds something."""
    in_use = session.conversation.settings.get(place.name)
    return h.button(
        icon(place.symbol),
        h.span(place.title, class_="wide-label"),
        type="button",
        id=f"open-{place.name}",
        class_=["button quiet", in_use and "in-use"],
        title=f"{place.title}: in use in this chat" if in_use else place.title,
        aria_expanded=session.panel == place.name,
        aria_controls="panel",
        on_click=call(places.toggle_panel, place.name),
    )


def _nav_button(symbol: str, label: str, action: object, id: str | None = None) -> Html:
    return h.button(icon(symbol), label, type="button", id=id, class_="nav-link", on_click=action)


def _links(session: Session) -> Html:
    offered = places.offered(session).items()
    return join(
        [
            h.a(
                icon(place.symbol),
                place.title,
                href=f"#/{name}",
                class_="nav-link",
                aria_current="page" if session.screen == name else None,
                on_click=call(places.go, name),
            )
            for name, place in offered
            if place.kind == "screen" and place.listed
        ],
        [
            _nav_button(place.symbol, place.title, call(places.toggle_panel, name), f"open-{name}")
            for name, place in offered
            if place.in_sidebar
        ],
        _nav_button("sun", f"Theme: {session.theme}", _next_theme),
        offline.view(session),
    )


async def _next_theme(session: Session) -> None:
    session.theme = _NEXT_THEME.get(session.theme, "system")
    await records.note(session, *THEME_RECORD, session.theme)


def toggle_drawer(session: Session) -> None:
    session.drawer = not session.drawer
    session.page.focus("new-chat" if session.drawer else "menu")


def skip_sidebar(session: Session) -> None:
    session.drawer = False
    session.page.focus("message" if session.screen == "chat" else "screen")


def escape(session: Session) -> None:
    if session.panel and not session.drawer:  # First, because a panel may hide the sidebar.
        places.open_panel(session, None)
    elif not sidebar.close_open_menu(session) and session.drawer:
        toggle_drawer(session)
