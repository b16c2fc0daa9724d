"""Implements `platform.environment.Environment`. Each part loads on first use, for a fast start."""

from __future__ import annotations

from typing import TYPE_CHECKING

import js

from .assets import require, require_now
from .sse import send

if TYPE_CHECKING:
    from ..platform.database import Database
    from ..platform.storage import Platform

__all__ = [
    "open_database",
    "open_platform",
    "origin",
    "require",
    "require_browser",
    "require_now",
    "send",
]


def origin() -> str:
    return str(js.location.origin)


def require_browser(what: str) -> None:
    """This is one."""


async def open_database(name: str) -> Database:
    from .indexeddb import IndexedDatabase

    return await IndexedDatabase.open(name)


async def open_platform() -> Platform:
    from . import opfs

    return await opfs.open_platform()
