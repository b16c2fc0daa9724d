"""The lab's own background work, each piece with a button that stops it."""

import asyncio
from collections.abc import Coroutine, Iterable
from contextlib import closing
from typing import Any, TypeVar

from ...chat import turns
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Html

T = TypeVar("T")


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


async def hold_model(session: Session, name: str, work: Coroutine[Any, Any, object]) -> None:
    """Like `run`, for work that a reply or a change of model must wait for."""
    with closing(work):
        turns.require_idle(session)
        await run(session, name, turns.occupy(session, work))


async def together(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Requests that run at the same time share batches. If one fails, the others are stopped."""

    async def guarded(work: Coroutine[Any, Any, T]) -> T:
        try:
            return await work
        except KeyboardInterrupt:  # Stop, in the user's code. It would escape from the event loop.
            raise asyncio.CancelledError from None

    tasks = [asyncio.ensure_future(guarded(work)) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def stop(session: Session, name: str) -> None:
    if task := session.state(_Running).get(name):
        task.cancel()


def start_button(session: Session, name: str, label: str) -> Html:
    """Submits its form, and stops the job once that runs."""
    if is_running(session, name):
        return stop_button(name)
    return widgets.button(label, kind="primary", symbol="play", data_one_click=True)


def stop_button(name: str) -> Html:
    return widgets.button(
        "Interrupt", call(stop, name), symbol="stop", data_stop=True, data_one_click=True
    )
