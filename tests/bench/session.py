"""What a benchmark topic is given: a served site, browsers, and alternating rounds."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import BrowserContext, Page, Playwright, sync_playwright

from llamatab.site.testing import launch_options
from tests.support.browser import Harness
from tests.support.chat_page import ChatPage
from tests.support.hosting import Host, make_site

_WATCH = """
window.appeared = new Promise((resolve) => {{
  const look = () => document.querySelector({!r}) && resolve(performance.now());
  new MutationObserver(look).observe(document, {{ childList: true, subtree: true }});
}});
"""


def watch_for(page: Page, selector: str) -> None:
    """On later visits, the promise `appeared` gives the milliseconds until this first matches."""
    page.add_init_script(_WATCH.format(selector))


class Bench:
    def __init__(self, playwright: Playwright, folder: Path, *, quick: bool):
        self.folder = folder
        """For temporary files."""
        self.quick = quick
        self.rounds = 1 if quick else 3
        self._playwright = playwright
        self._browsers: list[BrowserContext] = []
        self._servers: list[Host] = []

    @functools.cached_property
    def server(self) -> Host:
        """Serves, isolated, a site that bundles the test model."""
        return self.serve(make_site(self.folder / "site"))

    def serve(self, site: Path) -> Host:
        self._servers.append(Host(site))
        return self._servers[-1]

    def launch(self, profile: Path | None = None, args=(), **options) -> BrowserContext:
        """A browser on a profile (a new one by default). It closes when the topic ends."""
        profile = profile or Path(tempfile.mkdtemp(dir=self.folder))
        options = launch_options(*args) | options
        browser = self._playwright.chromium.launch_persistent_context(profile, **options)
        self._browsers.append(browser)
        return browser

    def harness(self, profile: Path | None = None, args=(), server: Host | None = None) -> Harness:
        """The library in a browser of its own, which `harness.page.context.close()` ends."""
        return Harness(self.launch(profile, args).pages[0], server or self.server)

    def app(self, args=()) -> ChatPage:
        """The app in a browser of its own, once it is saved for offline use."""
        app = ChatPage(self.launch(args=args).pages[0], self.server.url)
        app.page.get_by_text("Ready offline").wait_for(timeout=120_000)
        return app

    def alternate(self, *contenders: Callable[[], object], times: int = 1) -> list[list]:
        """Calls each in turn for `times` * `rounds` rounds, and returns each one's results."""
        rounds = [[measure() for measure in contenders] for _ in range(times * self.rounds)]
        return [list(results) for results in zip(*rounds, strict=True)]

    def browser_name(self) -> str:
        with contextlib.closing(self._playwright.chromium.launch(**launch_options())) as browser:
            return f"Chromium {browser.version}"

    def close_browsers(self) -> None:
        while self._browsers:
            self._browsers.pop().close()

    def close(self) -> None:
        self.close_browsers()
        for server in self._servers:
            server.stop()


@contextlib.contextmanager
def open_bench(*, quick: bool) -> Iterator[Bench]:
    with (
        tempfile.TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        contextlib.closing(Bench(playwright, Path(folder), quick=quick)) as bench,
    ):
        yield bench
