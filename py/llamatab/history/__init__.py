"""Conversations and settings that outlive the tab, and their import and export."""

import importlib
from typing import TYPE_CHECKING

from .code import may_run
from .storage import Change, History, Summary

if TYPE_CHECKING:
    from .exporting import FORMATS, export, write_export
    from .importing import Imported, Problem, import_file, read_export

__all__ = [
    "FORMATS",
    "Change",
    "History",
    "Imported",
    "Problem",
    "Summary",
    "export",
    "import_file",
    "may_run",
    "open",
    "read_export",
    "write_export",
]


def __getattr__(name: str) -> object:
    """Import and export load on first use, to keep them off the app's start-up."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".exporting" if name in ("FORMATS", "export", "write_export") else ".importing"
    return getattr(importlib.import_module(module, __name__), name)


async def open(name: str = "history") -> History:
    """This site's history. Without IndexedDB it lives in memory, and its `notice` says so."""
    return await History.open(name)
