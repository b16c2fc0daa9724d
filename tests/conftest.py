"""Sites, servers and browsers. Each starts only when a test asks for it."""

import contextlib

import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from llamatab.site.testing import launch_options
from tests.support.browser import Harness
from tests.support.hosting import Host, make_site

pytest_plugins = ["tests.support.app_tab", "tests.support.chat_page", "tests.support.kernels"]

# A slow or busy machine must not fail a test. One that is about speed states its own limit.
settings.load_profile("ci")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The folder of a built site that bundles the test model."""
    return make_site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def server(site):
    """`site`, served with isolation headers for the whole run."""
    host = Host(site)
    yield host
    host.stop()


@pytest.fixture
def serve():
    """serve(folder, base="/", isolated=True, port=0) starts a `Host` that ends with the test."""
    with contextlib.ExitStack() as stack:

        def start(folder, **options):
            host = Host(folder, **options)
            stack.callback(host.stop)
            return host

        yield start


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="session")
def chromium(playwright):
    """A browser whose `new_context()` is a private window."""
    browser = playwright.chromium.launch(**launch_options())
    yield browser
    browser.close()


@pytest.fixture(scope="session")
def launch(playwright, tmp_path_factory):
    """launch(profile=None, args=(), **context_options) starts a browser with a profile on disk.

    The caller closes the context that it returns.
    """

    def start(profile=None, args=(), **options):
        profile = profile or tmp_path_factory.mktemp("profile")
        # An app window has no address bar, whose pages cost over a second of CPU at each start.
        options = launch_options("--app=data:,", *args) | options
        return playwright.chromium.launch_persistent_context(profile, **options)

    return start


@pytest.fixture
def open_browser(launch, tmp_path):
    """Like `launch`, but always on this test's own profile, and closed when the test ends."""
    with contextlib.ExitStack() as stack:

        def start(**options):
            context = launch(tmp_path / "profile", **options)
            stack.callback(context.close)
            return context

        yield start


@pytest.fixture(scope="session")
def harness(launch, server):
    """The one tab that every `in_browser` test shares."""
    context = launch()
    yield Harness(context.pages[0], server)
    context.close()
