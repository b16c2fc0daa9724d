"""Screens and side panels. Each is a module with `view()` and maybe `async enter()`, and is
imported when first opened."""

import importlib
from typing import NamedTuple

from . import ui
from .state import state
from .ui.actions import Event, call
from .ui.html import Html, h, join
from .ui.widgets import icon_button, notice


class Place(NamedTuple):
    title: str
    symbol: str
    module: str


SCREENS = {
    "models": Place("Models", "box", "app.models.screen"),
    "device": Place("Device and engines", "cpu", "app.engines.screen"),
    "data": Place("Import and export", "database", "app.data.screen"),
}
PANELS = {
    "processors": Place("Processors", "code", "app.lab.panel"),
    "tools": Place("Tools", "tool", "app.tools.panel"),
    "settings": Place("Settings", "settings", "app.settings.panel"),
    "console": Place("Python console", "terminal", "app.lab.console"),
}

# Places that are ready to draw, each with the reason why it cannot, if there is one.
_entered: dict[Place, str | None] = {}


def go(name: str) -> None:
    """Show "chat" or one of `SCREENS`."""
    state.screen, state.drawer = name, False
    if name in SCREENS:
        state.panel = None
        _enter(SCREENS[name])
        ui.focus("screen")
    ui.refresh()


def open_panel(name: str | None) -> None:
    """Show one of `PANELS` beside the chat, or close the panel."""
    closed, state.panel = state.panel, name
    if name:
        go("chat")
        _enter(PANELS[name])
    ui.focus("panel" if name else f"open-{closed}")
    ui.refresh()


def reenter_panel() -> None:
    """Panels show one chat's settings, so they start afresh with another chat."""
    if state.panel:
        _enter(PANELS[state.panel])


def _enter(place: Place) -> None:
    _entered.pop(place, None)
    ui.spawn(_prepare(place))


async def _prepare(place: Place) -> None:
    try:
        if enter := getattr(importlib.import_module(place.module), "enter", None):
            await enter()
        _entered[place] = None
    except Exception as error:
        _entered[place] = ui.explain(error)


def _content(place: Place) -> Html:
    if place not in _entered:
        return h.p("Opening…", class_="muted")
    if (failure := _entered[place]) is None:
        try:
            return join(importlib.import_module(place.module).view())
        except Exception as error:  # One broken view must not take the chat with it.
            failure = ui.explain(error)
    return notice(failure, tone="error")


def screen_view() -> Html:
    if state.screen not in SCREENS:
        return Html()
    return h.div(_content(SCREENS[state.screen]), id=f"screen-{state.screen}", class_="stack")


def panel_view() -> Html:
    if state.panel is None:
        return Html()
    place = PANELS[state.panel]
    return join(
        h.div(
            h.h2(place.title, id="panel-title"),
            icon_button("close", "Close panel", call(toggle_panel, state.panel)),
            class_="panel-head",
        ),
        h.div(_content(place), id=f"panel-{state.panel}", class_="panel-body"),
    )


def navigate(_event: Event, name: str) -> None:
    go(name)


def toggle_panel(_event: Event, name: str) -> None:
    open_panel(None if state.panel == name else name)


def toggle_drawer(_event: Event) -> None:
    state.drawer = not state.drawer
    ui.focus("new-chat" if state.drawer else "menu")


def skip_sidebar(_event: Event) -> None:
    state.drawer = False
    ui.focus("message" if state.screen == "chat" else "screen")
