"""The lab's own background work, each piece with a button that stops it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from .. import ui
from ..ui import widgets
from ..ui.actions import Event, call
from ..ui.html import Html

_running: dict[str, asyncio.Task[None]] = {}


def is_running(name: str) -> bool:
    return name in _running


async def run(name: str, work: Coroutine[Any, Any, object]) -> None:
    """Do `work` in place of any job of that name, and return when it has ended in any way."""
    stop(None, name)
    _running[name] = task = ui.spawn(_show_then(work))
    try:
        await asyncio.wait([task])
    finally:
        work.close()  # in case it was stopped before it began
        if _running.get(name) is task:
            del _running[name]


async def _show_then(work: Coroutine[Any, Any, object]) -> None:
    # The button has to be on the page before code that may never yield.
    ui.refresh()
    ui.flush()
    await work


def stop(_event: Event | None, name: str) -> None:
    if task := _running.get(name):
        task.cancel()


def stop_button(name: str) -> Html:
    return widgets.button("Interrupt", call(stop, name), symbol="stop", data_stop=True)
