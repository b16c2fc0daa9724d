"""A site's chat, driven as a visitor would use it."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from llamatab.errors import LlamatabError
from llamatab.site.chromium import launch_options
from llamatab.site.server import SiteServer


class Chat:
    """Opens the app at `url` in `page`, and waits until it can be used. Timeouts are seconds."""

    def __init__(self, page: Page, url: str, *, timeout: float = 120) -> None:
        self.page = page
        self._timeout = timeout * 1000
        page.goto(url)
        self.wait_for_python()

    def wait_for_python(self) -> None:
        """Waits through any reload, such as the one that gains isolation."""
        self.page.locator("#topbar h1").wait_for(state="attached", timeout=self._timeout)

    def wait_until_ready_offline(self) -> None:
        self.page.get_by_text("Ready offline").first.wait_for(
            state="attached", timeout=self._timeout
        )

    def run_python(self, source: str) -> Any:
        """Runs Python in the app's interpreter, and returns its last expression."""
        return self.page.evaluate("(source) => window.llamatab.runPython(source)", source)

    def ask(self, text: str) -> str:
        """Sends a message as a user would, and returns the text of the whole reply."""
        finished = self.page.locator("article[data-role=assistant]:not([aria-busy=true])")
        reply, failure = finished.nth(finished.count()), self.page.get_by_role("alert")
        self.page.get_by_role("textbox", name="Message", exact=True).fill(text)
        self.page.get_by_role("button", name="Send", exact=True).click()
        reply.or_(failure).first.wait_for(timeout=self._timeout)
        if failure.count():
            raise LlamatabError(f"The app shows an error: {failure.first.inner_text()}")
        return reply.inner_text()


@contextlib.contextmanager
def open_site(folder: Path | str, *, timeout: float = 120) -> Iterator[Chat]:
    """Serves a built site on loopback, and opens it in a headless Chromium with a new profile."""
    with (
        SiteServer(Path(folder)) as server,
        tempfile.TemporaryDirectory() as profile,
        sync_playwright() as playwright,
        playwright.chromium.launch_persistent_context(profile, **launch_options()) as context,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Chat(context.new_page(), f"{server.origin}/", timeout=timeout)
        finally:
            server.shutdown()
