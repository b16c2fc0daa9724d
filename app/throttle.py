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
        self._timer: asyncio.TimerHandle | None = None

    def soon(self, interval: float) -> None:
        """Draw now if the last draw is `interval` seconds old, and otherwise once it is."""
        wait = self._drawn_at + interval - time.monotonic()
        if wait <= 0:
            self.now()
        elif self._timer is None:
            self._timer = asyncio.get_event_loop().call_later(wait + _GRACE_SECONDS, self.now)

    def now(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._drawn_at = None, time.monotonic()
        self._draw()
