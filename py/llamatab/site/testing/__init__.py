"""Helpers for testing a site with Playwright's synchronous API. They need the `testing` extra."""

from llamatab.site.testing.chat import Chat, open_site
from llamatab.site.testing.chromium import find_chromium, launch_options

__all__ = ["Chat", "find_chromium", "launch_options", "open_site"]
