"""How much work a shape may cost. Work is counted in steps, so every machine refuses alike."""

from __future__ import annotations

from ..errors import OptionError

COMPILE_STEPS = 400_000
CHECK_STEPS = 200_000
"""Keywords applied to one reply."""
STATES = 5_000
"""Of the automaton for one string or number."""
ENDLESS = 1_000_000
"""No reply is this long, so a higher count needs no rules."""
PATTERN_LENGTH = 10_000
DEPTH = 64
"""Of groups in a pattern or a grammar, and of `$ref` and `allOf` applied to one value."""


class TooLargeError(OptionError):
    """One part of a shape is past a limit. The compiler may check that part instead."""


class Budget:
    def __init__(self, steps: int = COMPILE_STEPS, work: str = "compile") -> None:
        self._left = self._steps = steps
        self._work = work

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise OptionError(
                f"The reply's shape takes too long to {self._work}: the limit is "
                f"{self._steps:,} steps. Use fewer alternatives, or smaller counts."
            )
