"""Implements `platform.environment.Environment`. Each part loads on first use, for a fast start."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

import js

from .assets import require, require_now
from .sse import send

if TYPE_CHECKING:
    from ..platform.database import Database
    from ..platform.storage import Platform

__all__ = [
    "give_way",
    "open_database",
    "open_platform",
    "origin",
    "require",
    "require_browser",
    "require_now",
    "send",
]

_SECONDS_BETWEEN_RESTS = 0.05
_REST_SECONDS = 0.003  # Pyodide uses a timer only above 2 ms.
_rested_at = 0.0


def origin() -> str:
    return str(js.location.origin)


def require_browser(what: str) -> None:
    """This is one."""


async def give_way() -> None:
    """`sleep(0)` posts a message, and Chromium can run a long row of those before the page's."""
    global _rested_at
    if time.monotonic() - _rested_at < _SECONDS_BETWEEN_RESTS:
        await asyncio.sleep(0)
    else:
        await asyncio.sleep(_REST_SECONDS)
        _rested_at = time.monotonic()


async def open_database(name: str) -> Database:
    from .indexeddb import IndexedDatabase

    return await IndexedDatabase.open(name)


async def open_platform() -> Platform:
    from . import opfs

    return await opfs.open_platform()
