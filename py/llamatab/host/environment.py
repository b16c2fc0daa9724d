"""Implements `platform.environment.Environment`."""

import asyncio
from typing import NoReturn

from ..errors import StorageError, UnsupportedError
from .http import send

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


def origin() -> None:
    return None


def require_browser(what: str) -> NoReturn:
    raise UnsupportedError(
        f"{what} needs a browser. Run this code with `llamatab run script.py`, or serve the model "
        'with llama-server and load "server:http://127.0.0.1:8080".'
    )


async def require(*packages: str) -> None:
    """They are the wheel's dependencies, so pip has installed them."""


def require_now(*packages: str) -> None:
    """See `require`."""


async def give_way() -> None:
    await asyncio.sleep(0)


async def open_database(name: str) -> NoReturn:
    raise StorageError("Outside a browser, records are kept in memory only.")


async def open_platform() -> NoReturn:
    require_browser("The model store")
