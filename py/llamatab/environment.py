"""Chooses the implementation of `llamatab.platform`: the browser's, or the host's."""

from __future__ import annotations

import asyncio
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .platform.environment import Environment
    from .platform.storage import Platform

_IN_BROWSER = sys.platform == "emscripten"
_opening: asyncio.Future[Platform] | None = None


def here() -> Environment:
    if _IN_BROWSER:
        from .browser import environment as browser

        return browser
    from .host import environment as host

    return host


async def current() -> Platform:
    """What the model store works with, opened on first use."""
    global _opening
    if _opening is None or (_opening.done() and _opening.exception()):
        _opening = asyncio.ensure_future(here().open_platform())
    return _opening.result() if _opening.done() else await asyncio.shield(_opening)
