"""Reads a regular expression, with Python's own parser, into terms that an automaton can follow."""

from __future__ import annotations

import importlib
import math
import re
import unicodedata
import warnings
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from ..errors import OptionError
from .chars import ANY, Chars, every_character, matching
from .limits import DEPTH, PATTERN_LENGTH, Budget

_parser = importlib.import_module("re._parser")


@dataclass(frozen=True, eq=False)
class Either:
    options: tuple[Term, ...]


class Loop(NamedTuple):
    body: Either | Chars
    least: int
    most: float


@dataclass(frozen=True, eq=False)
class Ahead:
    body: Term
    wanted: bool


@dataclass(frozen=True, eq=False)
class Behind:
    """Whether the character before this place is one of `chars`."""

    chars: Chars
    wanted: bool


Term: TypeAlias = tuple["Chars | Either | Loop | Ahead | Behind", ...]

REST: Term = (Loop(ANY, 0, math.inf),)
_IN_A_LINE = ANY - Chars.of("\n")
_LONGEST_LOOP = 2_000
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_SHORTHAND = re.compile(r"\\[dswp]", re.IGNORECASE)
_PIECE = re.compile(
    r"\\[pP]\{\w+\}|\\u\{[0-9a-fA-F]{1,6}\}|\\k<\w+>|\\c[A-Za-z]|\\.|\(\?<(?=\w)|\[\^\](?!.*\])|.",
    re.DOTALL,
)


def in_python_syntax(source: str) -> str:
    """Respell what schemas borrow from JavaScript and Rust, and Python's `re` would refuse."""
    if len(source) > PATTERN_LENGTH:
        raise OptionError(
            f"A pattern has {len(source):,} characters, and the limit is {PATTERN_LENGTH:,}. "
            "For a long list of words, use choices or enum."
        )
    pieces, in_class, depth = [], False, 0
    found = ["", *_PIECE.findall(source), ""]
    for before, piece, after in zip(found, found[1:], found[2:], strict=False):
        if piece in "[]":
            in_class = piece == "["
        elif not in_class:
            depth += piece.startswith("(") - (piece == ")")
        if depth > DEPTH:
            raise OptionError(f"A pattern's groups are nested past the limit of {DEPTH} levels.")
        if piece.startswith((r"\p{", r"\P{")):
            chars = _category(piece[3:-1])
            inside = (chars if piece[1] == "p" else ~chars).as_class()
            piece = inside if in_class else f"[{inside}]"
        elif piece.startswith(r"\u{"):
            piece = rf"\U{piece[3:-1]:0>8}"
        elif piece.startswith(r"\k<"):
            piece = f"(?P={piece[3:-1]})"
        elif piece.startswith(r"\c") and len(piece) == 3:
            piece = rf"\x{ord(piece[2]) % 32:02x}"
        elif piece == "-" and (_SHORTHAND.match(before) or _SHORTHAND.match(after)):
            piece = r"\-" if in_class else piece  # as in [\w-.]
        elif not in_class:
            piece = {"(?<": "(?P<", r"\z": r"\Z", "[^]": r"[\s\S]"}.get(piece, piece)
        pieces.append(piece)
    return "".join(pieces)


@cache
def _runs_of_categories() -> list[tuple[str, int, int]]:
    runs, first = [], 0
    for name, run in groupby(map(unicodedata.category, every_character())):
        length = len(list(run))
        runs.append((name, first, first + length - 1))
        first += length
    return runs


def _category(name: str) -> Chars:
    short = {"Letter": "L", "Number": "N", "digit": "Nd"}.get(name, name)
    if chars := Chars((a, b) for found, a, b in _runs_of_categories() if found.startswith(short)):
        return chars
    raise OptionError(
        rf"A pattern uses \p{{{name}}}, and only general categories such as \p{{L}} are known. "
        "Write the range of characters instead."
    )


def parse(source: str) -> tuple[re.Pattern[str], Any]:
    """The compiled pattern, and the parser's tree of (operation, argument) pairs."""
    python = in_python_syntax(source)
    try:
        with warnings.catch_warnings(action="ignore"):  # about what [[ may mean one day
            return re.compile(python), _parser.parse(python)
    except (re.error, OverflowError, ValueError) as error:
        raise OptionError(f"The pattern {source!r:.80} is not valid: {error}.") from None


class Reading:
    """`term` matches all that the tree does. If it matches more too, `exact` is false."""

    def __init__(self, tree: Any, budget: Budget, *, lookarounds: bool = True) -> None:
        self.exact = True
        self.sets: set[Chars] = set()
        self.sets_behind: set[Chars] = set()
        self._budget = budget
        self._lookarounds = lookarounds
        self._groups: dict[int, Term] = {}
        self.term = self._term(tree, tree.state.flags)

    def _term(self, tree: Any, flags: int) -> Term:
        return tuple(item for name, value in tree for item in self._item(str(name), value, flags))

    def _item(self, name: str, value: Any, flags: int) -> Term:
        self._budget.spend()
        match name:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                return (self._noted(self._chars(name, value, flags)),)
            case "BRANCH":
                return (Either(tuple(self._term(option, flags) for option in value[1])),)
            case "SUBPATTERN":
                group, added, removed, body = value
                self._groups[group] = self._term(body, (flags | added) & ~removed)
                return self._groups[group]
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = value
                endless = most == _parser.MAXREPEAT
                self.exact &= name != "POSSESSIVE_REPEAT" and (endless or most <= _LONGEST_LOOP)
                term = self._term(body, flags)
                one = term[0] if len(term) == 1 and isinstance(term[0], Chars) else Either((term,))
                return (Loop(one, least, most if most <= _LONGEST_LOOP else math.inf),)
            case "AT":
                return self._anchor(str(value), flags)
            case "ASSERT" | "ASSERT_NOT" if self._lookarounds:
                return self._lookaround(value[0], value[1], flags, wanted=name == "ASSERT")
            case "FAILURE":
                return (Chars(),)
        self.exact = False
        match name:
            case "ATOMIC_GROUP":
                return self._term(value, flags)
            case "GROUPREF":
                group = self._groups[value]
                return group if _is_plain(group) and not flags & re.IGNORECASE else REST
            case "GROUPREF_EXISTS":
                return (Either(tuple(self._term(option or (), flags) for option in value[1:])),)
        return ()

    def _noted(self, chars: Chars) -> Chars:
        self.sets.add(chars)
        return chars

    def _chars(self, name: str, value: Any, flags: int) -> Chars:
        if name == "ANY":
            return ANY if flags & re.DOTALL else _IN_A_LINE
        members = [(str(kind), each) for kind, each in value] if name == "IN" else []
        ranges = [each for kind, each in members if kind == "RANGE"]
        ranges += [(each, each) for kind, each in members if kind == "LITERAL"]
        chars = Chars(ranges if members else [(value, value)])
        if flags & re.IGNORECASE and chars:
            folded = matching(f"[{chars.as_class()}]", flags & (re.IGNORECASE | re.ASCII))
            self._budget.spend(0 if folded in self.sets or ~folded in self.sets else 2_000)
            chars = folded
        for category in (str(each) for kind, each in members if kind == "CATEGORY"):
            known = matching(_CATEGORIES[category.rpartition("_")[2]], flags & re.ASCII)
            chars |= ~known if "NOT" in category else known
        self._budget.spend(len(chars.edges) // 8)
        return ~chars if name == "NOT_LITERAL" or ("NEGATE", None) in members else chars

    def _behind(self, chars: Chars, wanted: bool) -> Behind:
        self.sets_behind.add(self._noted(chars))
        return Behind(chars, wanted)

    def _anchor(self, name: str, flags: int) -> Term:
        if name.endswith("BOUNDARY"):
            word, differs = matching(r"\w", flags & re.ASCII), name == "AT_BOUNDARY"
            sides = [(self._behind(word, was), Ahead((word,), was != differs)) for was in _BOTH]
            return (Either(tuple(sides)),)
        by_line = flags & re.MULTILINE and not name.endswith("STRING")
        chars = self._noted(_IN_A_LINE if by_line else ANY)
        return (self._behind(chars, False) if "BEGINNING" in name else Ahead((chars,), False),)

    def _lookaround(self, direction: int, body: Any, flags: int, *, wanted: bool) -> Term:
        was_exact, self.exact = self.exact, True
        term: Term = ()
        inner = self._term(body, flags)
        if direction < 0 and len(inner) == 1 and isinstance(inner[0], Chars):
            term = (self._behind(inner[0], wanted),)
        elif direction > 0 and (wanted or self.exact):  # to forbid too much would bar a match
            term = (Ahead(inner, wanted),)
        self.exact = was_exact and self.exact and bool(term)
        return term


_BOTH = (True, False)


def _is_plain(item: Any) -> bool:
    """Whether it matches the same texts wherever it stands."""
    match item:
        case Loop():
            return _is_plain(item.body)
        case Either():
            return _is_plain(item.options)
        case tuple():
            return all(map(_is_plain, item))
    return isinstance(item, Chars)
