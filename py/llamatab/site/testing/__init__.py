"""Helpers for testing a site with Playwright's synchronous API. They need the `testing` extra."""

from llamatab.site.chromium import find_chromium, launch_options
from llamatab.site.testing.chat import Chat, open_site

__all__ = ["Chat", "find_chromium", "launch_options", "open_site"]
