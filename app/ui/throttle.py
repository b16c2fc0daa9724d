"""Redrawing at most so often, however fast the news comes."""

import asyncio
import time
from collections.abc import Callable

# The timer is late on purpose: news of a token comes while the engine has left Python a core.
_GRACE_SECONDS = 0.05


class Throttle:
    def __init__(self, draw: Callable[[], None]) -> None:
        self._draw = draw
        self._drawn_at = float("-inf")
        self._timer: asyncio.Handle | None = None
        self._is_due = False

    def soon(self, interval: float) -> None:
        """Draw once the last draw is `interval` seconds old, and after the news at hand."""
        if self._is_due:
            return
        wait = self._drawn_at + interval - time.monotonic()
        if wait <= 0:
            if self._timer:
                self._timer.cancel()
            self._timer, self._is_due = asyncio.get_event_loop().call_soon(self.now), True
        elif self._timer is None:
            self._timer = asyncio.get_event_loop().call_later(wait + _GRACE_SECONDS, self.now)

    def now(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._is_due, self._drawn_at = None, False, time.monotonic()
        self._draw()
