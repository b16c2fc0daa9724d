"""The lab's own background work, each piece with a button that stops it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from ...core.session import Session
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Html


class _Running(dict[str, asyncio.Task[None]]):
    """By name."""


def is_running(session: Session, name: str) -> bool:
    return name in session.state(_Running)


async def run(session: Session, name: str, work: Coroutine[Any, Any, object]) -> None:
    """Do `work` in place of any job of that name, and return when it has ended in any way."""
    stop(session, name)
    running = session.state(_Running)
    running[name] = task = session.page.spawn(_show_then(session, work))
    try:
        await asyncio.wait([task])
    finally:
        work.close()  # in case it was stopped before it began
        if running.get(name) is task:
            del running[name]


async def _show_then(session: Session, work: Coroutine[Any, Any, object]) -> None:
    session.page.draw_now()  # The button has to be on the page before code that may never yield.
    await work


def stop(session: Session, name: str) -> None:
    if task := session.state(_Running).get(name):
        task.cancel()


def stop_button(name: str) -> Html:
    return widgets.button("Interrupt", call(stop, name), symbol="stop", data_stop=True)
