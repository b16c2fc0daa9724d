"""Passing messages, and the Undo that one of them can offer."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import NamedTuple

from .widgets import Tone

Undo = Callable[[], Awaitable[object]]

SECONDS = 8.0
UNDO_SECONDS = 15.0
ERROR_SECONDS = 30.0
_MOST_WITHOUT_A_BUTTON = 3


class Toast(NamedTuple):
    id: int
    text: str
    tone: Tone
    button: tuple[str, object] | None
    undo: Undo | None


class Toasts:
    def __init__(self, redraw: Callable[[], None]) -> None:
        self.shown: dict[int, Toast] = {}
        self._redraw = redraw
        self._ids = count(1)

    def add(
        self,
        text: str,
        *,
        tone: Tone = "info",
        button: tuple[str, object] | None = None,
        undo: Undo | None = None,
        seconds: float | None = None,
    ) -> int:
        """Show a message, with a (label, action) or with an Undo that awaits `undo()`.

        No later toast pushes out one that has a button, so every Undo lasts its time.
        """
        plain = [old for old in self.shown.values() if not (old.button or old.undo)]
        for old in plain:
            if old.text == text or old not in plain[1 - _MOST_WITHOUT_A_BUTTON :]:
                del self.shown[old.id]
        toast = Toast(next(self._ids), text, tone, button, undo)
        self.shown[toast.id] = toast
        usual = UNDO_SECONDS if undo else ERROR_SECONDS if tone == "error" else SECONDS
        asyncio.get_event_loop().call_later(seconds or usual, self.dismiss, toast.id)
        self._redraw()
        return toast.id

    def dismiss(self, toast_id: int) -> None:
        if self.shown.pop(toast_id, None):
            self._redraw()

    def dismiss_errors(self) -> None:
        """The user has moved on, so these no longer describe what is on screen."""
        for toast in [toast for toast in self.shown.values() if toast.tone == "error"]:
            self.dismiss(toast.id)

    async def undo(self, toast_id: int) -> None:
        """Run a toast's Undo, once. If that fails, it is offered again."""
        if (toast := self.shown.pop(toast_id, None)) and toast.undo:
            try:
                await toast.undo()
            except Exception:
                self.add(toast.text, undo=toast.undo)
                raise
