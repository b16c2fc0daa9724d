"""The app as a user sees it: a page object, and fixtures that open one.

`app` is a blank chat in a tab that a whole module shares, so its model stays loaded.
`ChatPage(page, url)` wraps any other page.
"""

import json

import pytest
from playwright.sync_api import expect

from toolchain.checkout import ROOT

SLOW_MS = 60_000  # for whatever waits on Python's boot or on the model
_AXE = ROOT / "node_modules/axe-core/axe.min.js"
_NAMES = """session = app_session
from app.chat import composer, live, opening, turns, view
from app.core import chats, models, places"""
_SCREENS = {
    "models": "Models",
    "device": "Device and engines",
    "data": "Import and export",
}


class ChatPage:
    def __init__(self, page, url: str):
        self.page, self.url = page, url
        self.errors: list[str] = []
        """Uncaught exceptions, Python tracebacks and Content-Security-Policy violations."""
        page.set_default_timeout(30_000)
        page.on("console", self._log)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.composer = page.get_by_role("textbox", name="Message", exact=True)
        self.messages = page.locator("article")
        self.replies = page.locator('article[data-role="assistant"]')
        self.chats = page.locator("#chats a")
        self.panel = page.locator("#panel")
        self.screen = page.locator("#screen")
        self.toasts = page.locator("#toasts")
        page.goto(url)
        self.wait_until_started()

    def _log(self, message):
        print(message.text)
        if "Traceback" in message.text or "Content Security Policy" in message.text:
            self.errors.append(message.text)

    def wait_until_started(self):
        self.page.locator("#topbar h1").wait_for(state="attached", timeout=SLOW_MS)

    def reload(self):
        self.page.reload()
        self.wait_until_started()

    def python(self, source: str):
        """Runs in the app's interpreter, with its `session` and main modules in scope."""
        source = f"{_NAMES}\n{source}"
        return self.page.evaluate("(source) => llamatab.runPython(source)", source)

    def button(self, name: str, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def configure(self, **settings):
        """Sets keys of the chat's settings, such as `options={"max_tokens": 8}`."""
        self.python(
            "import json\n"
            f"session.conversation.settings.update(json.loads({json.dumps(settings)!r}))\n"
            "await chats.save(session)"
        )

    def fill_chat(self, texts: list[str], **reply_fields):
        """Stores and opens a chat in which the user and the model say `texts` in turn."""
        self.python(
            "filled = session.history.new()\n"
            f"for index, text in enumerate({texts!r}):\n"
            f"    fields = {reply_fields!r} if index % 2 else {{}}\n"
            "    filled.add('assistant' if index % 2 else 'user', text, **fields)\n"
            "await chats.save(session, filled)\nawait opening.show(session, filled.id)"
        )
        self.wait_until_idle()

    def send(self, text: str):
        """Sends a message, and returns without waiting for the reply."""
        before = self.page.locator('article[data-role="user"]').count()
        self.composer.fill(text)
        self.button("Send").click()
        expect(self.page.locator('article[data-role="user"]')).not_to_have_count(before)

    def wait_until_idle(self, timeout: float = SLOW_MS):
        self.python("session.page.draw_now()")  # Earlier clicks now show.
        self.page.locator("#send").wait_for(state="attached", timeout=timeout)

    def ask(self, text: str, **options) -> str:
        """The text of the reply. Options, if given, replace the chat's; it is greedy by default."""
        if options:
            self.configure(options={"temperature": 0, **options})
        self.send(text)
        self.wait_until_idle()
        failure = self.page.locator("#pending [role=alert]")
        assert not failure.count(), failure.inner_text()
        return self.replies.last.inner_text()

    def turn(self, index: int):
        """A message together with the buttons under it."""
        return self.page.locator("#thread .turn").nth(index)

    def _uncover_chat(self):
        """On a phone, an open panel fills the screen."""
        if self.panel.is_visible() and not self.page.locator("#main").is_visible():
            self.button("Close panel").click()
            expect(self.panel).to_be_hidden()

    def open_sidebar(self):
        if not self.page.locator("#sidebar").is_visible():
            self._uncover_chat()
            self.button("Menu").click()
            expect(self.page.locator("#sidebar")).to_be_visible()

    def new_chat(self):
        self.open_sidebar()
        self.page.locator("#new-chat").click()
        expect(self.page.locator("#welcome h2")).to_be_visible()

    def open_chat(self, title: str):
        self.open_sidebar()
        self.chats.filter(has_text=title).first.click()
        expect(self.page.locator("#topbar h1")).to_contain_text(title)

    def open_screen(self, name: str):
        """One of "models", "device" and "data". Returns its locator."""
        self.open_sidebar()
        self.page.get_by_role("link", name=_SCREENS[name], exact=True).click()
        return self._opened(f"#screen-{name}")

    def open_panel(self, name: str):
        """One of "settings", "processors", "tools" and "console". Returns its locator."""
        if not self.page.locator(f"#panel-{name}").count():
            self._uncover_chat()
            if name == "console":
                self.open_sidebar()
            self.page.locator(f"#open-{name}").click()
        return self._opened(f"#panel-{name}")

    def _opened(self, selector: str):
        self.python("session.page.draw_now()")  # It may have been on show before the click.
        place = self.page.locator(selector)
        expect(place).not_to_have_text("Opening…", timeout=SLOW_MS)
        return place

    def overflowing(self) -> list[str]:
        """The parts of the frame that could be scrolled sideways."""
        return self.page.locator(
            "#app, #main, #notices, #scroller, #screen, .panel-body"
        ).evaluate_all(
            """(parts) => parts.filter((part) => part.scrollWidth > part.clientWidth)
                               .map((part) => `${part.id} is too wide`)"""
        )

    def serious_violations(self) -> list[str]:
        """What axe-core finds serious or critical on the page as it stands."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(_AXE.read_text("utf-8"))
        found = self.page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
        return [
            f"{rule['id']}: {node['html'][:200]}: {node['failureSummary']}"
            for rule in found
            if rule["impact"] in ("serious", "critical")
            for node in rule["nodes"]
        ]


RESET = """
import asyncio
turns.stop(session)
while session.busy:
    await asyncio.sleep(0.01)
for key in list(session.drafts._own):
    session.drafts.set(key, None)
await session.history.clear()
await chats.start(session)
await opening.show(session, None)
await models.refresh_choices(session)
session.panel = None
session.notices.clear()
session.page.toasts.shown.clear()
session.page.set_value("message", "")
"""


@pytest.fixture(scope="module")
def app_tab(launch, server):
    context = launch(permissions=["clipboard-read", "clipboard-write"])
    yield ChatPage(context.pages[0], server.url)
    context.close()


@pytest.fixture
def app(app_tab):
    """An empty history and a blank chat. The test fails if the page logs an error."""
    app_tab.page.set_viewport_size({"width": 1280, "height": 720})
    app_tab.python(RESET)
    app_tab.wait_until_idle()
    app_tab.errors.clear()
    yield app_tab
    assert app_tab.errors == []
