"""Sets of characters."""

from __future__ import annotations

import re
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import pairwise

_END = sys.maxunicode + 1


class Chars:
    """Code points, as ranges whose last member is included."""

    __slots__ = ("_hash", "edges")

    def __init__(self, ranges: Iterable[tuple[int, int]] = ()) -> None:
        edges: list[int] = []
        for first, last in sorted(ranges):
            if edges and first <= edges[-1]:
                edges[-1] = max(edges[-1], last + 1)
            elif first <= last:
                edges += first, last + 1
        self.edges = tuple(edges)
        self._hash = hash(self.edges)  # \w has hundreds of ranges, and sets are keys everywhere

    @classmethod
    def of(cls, text: str) -> Chars:
        return cls((ord(char), ord(char)) for char in text)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.edges[::2], (end - 1 for end in self.edges[1::2]), strict=True)

    def __contains__(self, code: int) -> bool:
        return bisect_right(self.edges, code) % 2 == 1

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chars) and self.edges == other.edges

    def __invert__(self) -> Chars:
        edges = (0, *self.edges, _END)
        return Chars(zip(edges[::2], (end - 1 for end in edges[1::2]), strict=True))

    def __or__(self, other: Chars) -> Chars:
        return Chars([*self, *other])

    def __and__(self, other: Chars) -> Chars:
        return ~(~self | ~other)

    def __sub__(self, other: Chars) -> Chars:
        return ~(~self | other)

    def shifted(self, by: int) -> Chars:
        """Those that would fall below 0 are left out."""
        return Chars((max(first + by, 0), last + by) for first, last in self)

    def as_class(self) -> str:
        """The inside of a character class, as both GBNF and Python read it."""
        return "".join(escape(a) if a == b else f"{escape(a)}-{escape(b)}" for a, b in self)


ANY = Chars([(0, 0xD7FF), (0xE000, sys.maxunicode)])
"""All that text can hold, which leaves out the halves of surrogate pairs."""
BEYOND_ASCII = ANY - Chars([(0, 0x7F)])


def escape(code: int) -> str:
    if code < 128 and chr(code).isalnum():
        return chr(code)
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


@cache
def every_character() -> str:
    return array("I", range(_END)).tobytes().decode("utf-32-le", "surrogatepass")


@lru_cache(maxsize=256)
def matching(atom: str, flags: int) -> Chars:
    """The characters that a one-character pattern matches, by asking `re` about all of them."""
    runs = re.finditer(f"{atom}+", every_character(), flags)
    return Chars((run.start(), run.end() - 1) for run in runs)


@lru_cache(maxsize=1024)
def partition(sets: frozenset[Chars]) -> tuple[Chars, ...]:
    """Split `ANY` into the fewest parts whose members none of `sets` tells apart."""
    toggles: dict[int, int] = {}
    for bit, chars in enumerate([ANY, *sets]):
        for edge in chars.edges:
            toggles[edge] = toggles.get(edge, 0) ^ 1 << bit
    parts: dict[int, list[tuple[int, int]]] = {}
    inside = 0
    for first, end in pairwise(sorted(toggles)):
        inside ^= toggles[first]
        if inside & 1:
            parts.setdefault(inside, []).append((first, end - 1))
    return tuple(map(Chars, parts.values()))


@lru_cache(maxsize=1024)
def union(sets: tuple[Chars, ...]) -> Chars:
    return Chars(each for chars in sets for each in chars)


@lru_cache(maxsize=1024)
def divided(numbers: Chars, base: int) -> list[tuple[Chars, Chars]]:
    """The numbers as pairs of quotients and the remainders that go with each of them."""
    remainders: dict[int, list[tuple[int, int]]] = {}
    for first, last in numbers:
        for high in range(first // base, last // base + 1):
            start = high * base
            rest = max(first - start, 0), min(last - start, base - 1)
            remainders.setdefault(high, []).append(rest)
    quotients: dict[tuple[tuple[int, int], ...], list[tuple[int, int]]] = {}
    for high, rests in remainders.items():
        quotients.setdefault(tuple(rests), []).append((high, high))
    return [(Chars(highs), Chars(rests)) for rests, highs in quotients.items()]
