"""What static/app-worker.js calls: start the app, take its events, and run the user's Python."""

import asyncio
import json
from collections.abc import Coroutine, Iterable
from typing import Any

import llamatab
from llamatab.errors import LlamatabError

from . import (
    composer,
    conversations,
    drafts,
    interpreter,
    notices,
    offline,
    records,
    screens,
    session,
    shell,
    sidebar,
    ui,
)
from .state import state
from .ui import actions
from .ui.actions import NO_REDRAW, Event

_SECONDS_TO_PAINT = 0.05

# index.html names these, so that they work before Python has drawn anything.
_SHELL_ACTIONS = (
    composer.attach,
    composer.keep_draft,
    composer.submit,
    screens.skip_sidebar,
    screens.toggle_drawer,
    sidebar.new_chat,
    sidebar.search,
)


async def start(post: ui.Post, route: str, cores: int) -> None:
    from llamatab.browser.assets import site_config

    interpreter.handle_interrupts()
    interpreter.namespace["llamatab"] = llamatab
    for action in _SHELL_ACTIONS:
        actions.register(action)
    state.cores = cores
    state.site = await site_config()
    state.history = await llamatab.history.open()
    if state.history.notice:
        notices.post("history", state.history.notice)
    state.theme = await records.read(*shell.THEME_RECORD, "system")
    await conversations.start()
    try:
        await shell.follow_route(route)
    except LlamatabError as error:
        ui.toast(str(error), tone="warn")
    if conversations.is_blank(state.conversation):
        await drafts.switch(None)
    ui.connect(post, shell.draw)
    ui.flush()
    # The model store takes a while to import, and the list of chats does not wait for it.
    asyncio.get_event_loop().call_later(_SECONDS_TO_PAINT, _start_the_rest)


def _start_the_rest() -> None:
    offline.save()
    ui.spawn(session.start())


def receive(encoded: str, files: Iterable[Any] = ()) -> None:
    """Take one event from the page. Actions begin in the order of their events."""
    ui.spawn(_handle(json.loads(encoded), list(files)), redraw=False)


async def _handle(event: dict[str, Any], files: list[Any]) -> None:
    kind = event.pop("type")
    outcome = None
    try:
        if "action" in event:
            outcome = actions.dispatch(event.pop("action"), Event(**event, files=files))
        else:
            outcome = _PAGE_EVENTS[kind](**event)
        if isinstance(outcome, Coroutine):
            ui.refresh()  # Takes effect at the action's first wait.
            await outcome
    finally:
        if kind == "change":
            ui.forget_shown()
        if outcome is not NO_REDRAW:
            ui.refresh()


def _escape() -> None:
    if state.panel and not state.drawer:  # First, because a panel may hide the sidebar.
        screens.open_panel(None)
    elif not sidebar.close_open_menu() and state.drawer:
        screens.toggle_drawer(Event())


def _restarted() -> None:
    notices.post(
        "restarted",
        "Python did not answer Stop, so it was restarted. Your chats are safe. "
        "Mend the code that was running before you use it again.",
    )


_PAGE_EVENTS: dict[str, Any] = {
    "escape": _escape,
    "left_in_order": session.rule_out_crash,
    "offline": offline.take,
    "restarted": _restarted,
    "route": shell.follow_route,
}


async def run_python(source: str) -> str:
    """JSON that holds the last expression's `value`, or the traceback of an `error`."""
    try:
        return f'{{"value":{interpreter.to_json(await interpreter.evaluate(source))}}}'
    except BaseException as error:
        import traceback

        return json.dumps({"error": "".join(traceback.format_exception(error))})
    finally:
        ui.refresh()
