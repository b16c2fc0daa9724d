"""What a benchmark topic is given: a served site, browsers, and alternating rounds."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import BrowserContext, Playwright, sync_playwright

from llamatab.site.testing import launch_options
from tests.support.browser import Harness
from tests.support.hosting import Host, make_site


class Bench:
    def __init__(self, playwright: Playwright, server: Host, folder: Path, *, quick: bool):
        self.server = server
        """Serves, isolated, a site that bundles the test model."""
        self.folder = folder
        """For temporary files."""
        self.quick = quick
        self.rounds = 1 if quick else 3
        self._playwright = playwright
        self._browsers: list[BrowserContext] = []

    def launch(self, profile: Path | None = None, args=(), **options) -> BrowserContext:
        """A browser on a profile (a new one by default). It closes when the topic ends."""
        profile = profile or Path(tempfile.mkdtemp(dir=self.folder))
        options = launch_options(*args) | options
        browser = self._playwright.chromium.launch_persistent_context(profile, **options)
        self._browsers.append(browser)
        return browser

    def harness(self, profile: Path | None = None, args=()) -> Harness:
        """The library in a browser of its own, which `harness.page.context.close()` ends."""
        return Harness(self.launch(profile, args).pages[0], self.server)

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


@contextlib.contextmanager
def open_bench(*, quick: bool) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        server = Host(make_site(Path(folder, "site")))
        bench = Bench(playwright, server, Path(folder), quick=quick)
        try:
            yield bench
        finally:
            bench.close_browsers()
            server.stop()
