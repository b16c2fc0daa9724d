"""Finds a Chromium, and starts it with no traffic of its own."""

import os
import shutil
from typing import Any

_QUIET = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Chromium runs its heap profiler in a random share of launches, and that can crash a tab by walking
# off a JSPI stack. A --disable-features of ours would replace Playwright's, so this flag stops it.
_NO_PROFILER = "--enable-benchmarking"


def find_chromium() -> str | None:
    """`LLAMATAB_CHROMIUM`, or a Chromium on PATH. None leaves the choice to Playwright."""
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("LLAMATAB_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def launch_options(*args: str) -> dict[str, Any]:
    """Keywords for `chromium.launch` and `launch_persistent_context`, with more flags if given."""
    return {"executable_path": find_chromium(), "args": [*_QUIET, _NO_PROFILER, *args]}
