"""Conversations and settings that outlive the tab, and their import and export."""

import sys

from ..errors import StorageError
from .code import may_run
from .database import MemoryDatabase
from .storage import Change, History, Summary

__all__ = ["Change", "History", "Summary", "may_run", "open"]


async def open(name: str = "history") -> History:
    """This site's history. Without IndexedDB it lives in memory, and its `notice` says so."""
    if sys.platform != "emscripten":
        return History(MemoryDatabase(), notice="Outside a browser, chats are kept in memory only.")
    from ..browser.indexeddb import IndexedDatabase

    try:
        return History(await IndexedDatabase.open(name))
    except StorageError as error:
        notice = f"{error} Chats last only until this tab closes: export those you want to keep."
        return History(MemoryDatabase(), notice=notice)
