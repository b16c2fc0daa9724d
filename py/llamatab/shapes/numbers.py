"""Automata for the numbers that a schema allows, as JSON spells them."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from typing import Any, NamedTuple

from .automata import Machine, Merged
from .chars import Chars
from .limits import Budget
from .patterns import Pattern

_WHOLE = "(?:0|[1-9][0-9]*)"
# Any float can be written in this many decimals, and a model cannot go on for ever.
_DECIMALS = r"\.[0-9]{1,20}"
_EXPONENT = r"[eE](?:[+-]?[0-2]?[0-9]{1,2}|[+-]?30[0-8]|-3[01][0-9]|-32[0-4])"
_NOT_MINUS_ZERO = "(?!-0$)"
INTEGER = f"{_NOT_MINUS_ZERO}-?{_WHOLE}"
PLAIN = f"-?{_WHOLE}(?:{_DECIMALS})?"
NUMBER = f"{PLAIN}(?:{_EXPONENT})?"
COMPARABLE = f"{PLAIN}|-?[1-9](?:{_DECIMALS})?{_EXPONENT}"
"""With one digit before the point, an exponent tells a number's size."""
FRACTION = rf"(?=.*(?:\.[0-9]*[1-9][0-9]*$|[eE]-0*[1-9]))(?:{COMPARABLE})"
_SYMBOLS = (*map(Chars.of, "0123456789.-+"), Chars.of("eE"))


@cache
def spelled(syntax: str) -> Machine:
    """One of the patterns above. It is kept, and so are the steps that it has worked out."""
    unlimited = Budget(sys.maxsize)
    return Merged(Pattern(syntax, unlimited, whole=True).machine(unlimited))


class _Read(NamedTuple):
    """What matters of a number so far."""

    negative: bool = False
    part: str = ""
    """The last of ".", "e" and "e-" that has come."""
    power: int = 0
    """Of ten, at the first digit that is not 0. It is counted only to just past the bound's."""
    digits: int = 0
    """How many from there on equal the bound's."""
    order: int | None = None
    """The sign of the first difference from the bound's digits. None before there is a digit."""


@dataclass(frozen=True)
class Compared:
    """Those of the `COMPARABLE` numbers for which the sign of number - bound is in `signs`."""

    bound: float
    signs: tuple[int, ...]
    start = _Read()

    @cached_property
    def _scientific(self) -> tuple[str, int]:
        exact = Decimal(repr(self.bound))
        return "".join(map(str, exact.as_tuple().digits)).strip("0"), exact.adjusted()

    def sets(self, state: _Read) -> Iterable[Chars]:
        return _SYMBOLS

    def step(self, state: _Read, code: int) -> Collection[Any]:
        negative, part, power, digits, order = state
        char, (wanted, wanted_power) = chr(code), self._scientific
        if order is not None and (not wanted or negative != (self.bound < 0)):
            return [_Read(negative, order=1)]  # The signs settle it.
        if char == "-":
            negative, part = negative or not part, part and "e-"
        elif char == ".":
            part = "."
        elif char in "eE":
            part, power, digits, order = "e", 0, len(wanted), order or _sign(digits - len(wanted))
        elif char in "0123456789" and "e" in part:
            power = min(power * 10 + int(char), abs(wanted_power) + 1)
        elif char in "0123456789":
            if part and order is None:
                power = max(power - 1, min(wanted_power, 0) - 1)
            elif not part and order is not None:
                power = min(power + 1, max(wanted_power, 0) + 1)
            if order == 0 or (order is None and char != "0"):
                order = _sign(int(char) - int(wanted[digits : digits + 1] or 0))
                digits = 0 if order else min(digits + 1, len(wanted))
            if part and order is not None and power not in (0, wanted_power):
                # No exponent can follow, so the size is settled. This spares many states.
                power, digits, order = wanted_power + _sign(power - wanted_power), 0, 1
        return [_Read(negative, part, power, digits, order)]

    def accepts(self, state: _Read) -> bool:
        wanted, wanted_power = self._scientific
        sign = 0 if state.order is None else -1 if state.negative else 1
        if not sign or sign != _sign(self.bound):
            return _sign(sign - _sign(self.bound)) in self.signs
        power = -state.power if state.part == "e-" else state.power
        larger = _sign(power - wanted_power) or state.order or _sign(state.digits - len(wanted))
        return sign * larger in self.signs


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


@dataclass(frozen=True)
class Multiple:
    """Multiples of `units` / 10 ** `decimals`. A state is a remainder and the decimals read."""

    units: int
    decimals: int
    start = (0, None)

    @classmethod
    def of(cls, step: float) -> Multiple:
        whole, _, decimals = f"{Decimal(repr(step)):f}".partition(".")
        return cls(int(whole + decimals.rstrip("0")), len(decimals.rstrip("0")))

    def sets(self, state: Any) -> Iterable[Chars]:
        return _SYMBOLS

    def step(self, state: tuple[int, int | None], code: int) -> Collection[Any]:
        (remainder, read), char = state, chr(code)
        if char == ".":
            return [(remainder, 0)]
        if char not in "0123456789":
            return [state] if char == "-" else []
        if read == self.decimals:
            return [state] if char == "0" else []
        return [((remainder * 10 + int(char)) % self.units, None if read is None else read + 1)]

    def accepts(self, state: tuple[int, int | None]) -> bool:
        remainder, read = state
        return remainder * pow(10, self.decimals - (read or 0), self.units) % self.units == 0
