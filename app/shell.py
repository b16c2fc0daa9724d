"""Draws the whole page from the state, region by region."""

from . import composer, conversations, guidance, notices, offline, screens, sidebar, thread, ui
from .screens import PANELS, SCREENS
from .state import state
from .ui.actions import Event, call
from .ui.html import Html, h, join
from .ui.widgets import icon, icon_button

THEME_RECORD = ("app", "theme")
_NEXT_THEME = {"system": "light", "light": "dark", "dark": "system"}


def draw() -> None:
    site_title = state.site.get("title") or "llamatab"
    blank = state.screen == "chat" and conversations.is_blank(state.conversation)
    ui.set_attributes(
        "app",
        data_screen=state.screen,
        data_panel=state.panel,
        data_drawer=state.drawer or None,
        data_inspecting=thread.inspecting() or None,
    )
    ui.keep("title", text=site_title if blank else f"{_heading()} · {site_title}")
    ui.keep("route", hash=_route())
    ui.keep("theme", name=state.theme)
    ui.show("brand", join(site_title))
    ui.show_list("chats", sidebar.items())
    ui.show("links", _links())
    ui.show("topbar", _topbar())
    ui.show("notices", notices.view())
    ui.show("toasts", notices.toasts_view())
    ui.show("screen", screens.screen_view())
    ui.show("panel", screens.panel_view())
    ui.show("welcome", guidance.welcome_view())
    ui.show("pending", guidance.pending_view())
    ui.show("attachments", composer.attachments_view())
    ui.show("composer-bar", composer.bar_view())
    thread.draw()


def _route() -> str:
    if state.screen != "chat":
        return f"#/{state.screen}"
    return "" if conversations.is_blank(state.conversation) else f"#/chat/{state.conversation.id}"


async def follow_route(route: str) -> None:
    """Show what an address names."""
    name, _, chat_id = route.removeprefix("#/").partition("/")
    if name in SCREENS:
        screens.go(name)
    else:
        await conversations.show(chat_id if name == "chat" else None)


def _heading() -> str:
    if state.screen in SCREENS:
        return SCREENS[state.screen].title
    blank = conversations.is_blank(state.conversation) and not state.conversation.title
    return "Chat" if blank else sidebar.title_of(state.conversation)


def _topbar() -> Html:
    menu = icon_button("menu", "Menu", screens.toggle_drawer, id="menu", kind="narrow-only")
    heading = h.h1(h.bdi(_heading()), class_="truncate")
    if state.screen != "chat":
        return join(
            menu, heading, icon_button("close", "Back to the chat", call(screens.navigate, "chat"))
        )
    return join(
        menu,
        heading,
        icon_button("plus", "New chat", sidebar.new_chat, kind="narrow-only"),
        [_panel_button(name) for name in PANELS if name != "console"],
    )


def _panel_button(name: str) -> Html:
    place = PANELS[name]
    in_use = name != "settings" and state.conversation.settings.get(name)
    return h.button(
        icon(place.symbol),
        h.span(place.title, class_="wide-label"),
        type="button",
        id=f"open-{name}",
        class_=["button quiet", in_use and "in-use"],
        title=f"{place.title}: in use in this chat" if in_use else place.title,
        aria_expanded=state.panel == name,
        aria_controls="panel",
        on_click=call(screens.toggle_panel, name),
    )


def _nav_button(symbol: str, label: str, action: object, id: str | None = None) -> Html:
    return h.button(icon(symbol), label, type="button", id=id, class_="nav-link", on_click=action)


def _links() -> Html:
    console, open_console = PANELS["console"], call(screens.toggle_panel, "console")
    return join(
        [
            h.a(
                icon(place.symbol),
                place.title,
                href=f"#/{name}",
                class_="nav-link",
                aria_current="page" if state.screen == name else None,
                on_click=call(screens.navigate, name),
            )
            for name, place in SCREENS.items()
        ],
        _nav_button(console.symbol, console.title, open_console, id="open-console"),
        _nav_button("sun", f"Theme: {state.theme}", _next_theme),
        offline.view(),
    )


async def _next_theme(_event: Event) -> None:
    state.theme = _NEXT_THEME.get(state.theme, "system")
    await state.history.put(*THEME_RECORD, state.theme)
