"""What static/app-worker.js calls: start the app, take its events, and run the user's Python."""

import asyncio
import json
from collections.abc import Coroutine, Iterable
from typing import Any

import llamatab
from llamatab.errors import LlamatabError
from llamatab.history.holding import HoldingHistory

from . import features
from .chat import composer, offline, opening, shell, sidebar
from .core import chats, feature, interpreter, models, records
from .core.session import Notice, Session
from .ui import actions
from .ui.actions import NO_REDRAW, Event
from .ui.page import Page, Post

_SECONDS_TO_PAINT = 0.05

# index.html names these, so that they work before Python has drawn anything.
_SHELL_ACTIONS = (
    composer.attach,
    composer.keep_draft,
    composer.submit,
    shell.skip_sidebar,
    shell.toggle_drawer,
    sidebar.new_chat,
    sidebar.search,
)


async def start(post: Post, tab: str, route: str, cores: int) -> "App":
    from llamatab.browser.assets import site_config

    interpreter.handle_interrupts()
    site, history = await asyncio.gather(site_config(), HoldingHistory.open())
    app = App(Session(Page(post), history, site, tab=tab, cores=cores))
    interpreter.namespace.update(llamatab=llamatab, app_session=app.session)
    await app.open(route, features.load())
    # The model store takes a while to import, and the list of chats does not wait for it.
    asyncio.get_event_loop().call_later(_SECONDS_TO_PAINT, app.start_the_rest)
    return app


class App:
    def __init__(self, session: Session) -> None:
        self.session = session

    async def open(self, route: str, installed: Iterable[feature.Feature]) -> None:
        """Draw the page for the first time."""
        session = self.session
        session.in_box = route == shell.BOX_ROUTE
        feature.features(session).extend(installed)
        for action in _SHELL_ACTIONS:
            actions.register(action)
        if session.history.notice:
            session.notify("history", Notice(session.history.notice))
        theme = records.read(session, *shell.THEME_RECORD, "system")
        session.theme, _ = await asyncio.gather(theme, chats.start(session))
        opening.watch_storage(session)
        try:
            await shell.follow_route(session, route)
        except LlamatabError as error:
            session.page.toast(str(error), tone="warn")
            await opening.show(session, None)
        session.page.connect(lambda: shell.draw(session))

    def start_the_rest(self) -> None:
        offline.save(self.session)
        self.session.page.spawn(self._start_models())

    async def _start_models(self) -> None:
        await models.start(session := self.session)
        # A box's visitor has just agreed to the download.
        if session.in_box and (chosen := models.choice(session)) and not chosen.leaves_device:
            await models.for_chat(session)

    def receive(self, encoded: str, files: Iterable[Any] = ()) -> None:
        """Take one event from the page. Actions begin in the order of their events."""
        self.session.page.spawn(self._handle(json.loads(encoded), list(files)), redraw=False)

    async def _handle(self, event: dict[str, Any], files: list[Any]) -> None:
        page, kind, outcome = self.session.page, event.pop("type"), None
        if kind in ("click", "submit", "route"):
            page.toasts.dismiss_errors()
        try:
            if binding := event.pop("action", None):
                outcome = actions.dispatch(binding, self.session, Event(**event, files=files))
            else:
                outcome = _PAGE_EVENTS[kind](self.session, **event)
            if isinstance(outcome, Coroutine):
                page.refresh()  # Takes effect at the action's first wait.
                await outcome
        finally:
            if kind == "change":
                page.forget_shown()
            if outcome is not NO_REDRAW:
                page.refresh()

    async def run_python(self, source: str) -> str:
        """JSON that holds the last expression's `value`, or the traceback of an `error`."""
        try:
            return f'{{"value":{interpreter.to_json(await interpreter.evaluate(source))}}}'
        except BaseException as error:
            import traceback

            return json.dumps({"error": "".join(traceback.format_exception(error))})
        finally:
            self.session.page.refresh()


def _restarted(session: Session) -> None:
    text = (
        "Python did not answer Stop, so it was restarted. Your saved chats are safe. "
        "Mend the code that was running before you use it again."
    )
    session.notify("restarted", Notice(text))


_PAGE_EVENTS: dict[str, Any] = {
    "escape": shell.escape,
    "left_in_order": models.rule_out_crash,
    "offline": offline.take,
    "restarted": _restarted,
    "route": shell.follow_route,
}
