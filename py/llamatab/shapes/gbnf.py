"""GBNF, the notation for grammars that llama.cpp and web-llm both read."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from typing import NoReturn

from ..errors import OptionError, UnsupportedError
from .chars import ANY, BEYOND_ASCII, Chars, divided, escape
from .grammar import Builder, Grammar, Option, Symbol
from .limits import DEPTH, Budget

_CHAR = r"""\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U00[0-9a-fA-F]{6}|\\[trn\\"\[\]-]|[^\\]"""
_TOKEN = re.compile(
    rf"""[ \t]*(?:\#[^\r\n]*)?(
        "(?:(?!")(?:{_CHAR}))*+" | \[(?:(?!\])(?:{_CHAR}))*+\] | [\w-]+[ \t]*::= | [\w-]+
        | \{{\s*\d{{1,9}}\s*(?:,\s*\d{{0,9}}\s*)?\}} | !?<[^>]*> | [\s\S] | \Z)""",
    re.VERBOSE,
)
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_NEWLINES = ("\n", "\r")
_LONGEST_INLINE_CLASS = 100
_ASCII = Chars([(0, 0x7F)])
_UTF8 = [
    (0xC0, 1, Chars([(0x80, 0x7FF)])),
    (0xE0, 2, Chars([(0x800, 0xFFFF)])),
    (0xF0, 3, Chars([(0x10000, 0x10FFFF)])),
]


def write(grammar: Grammar, *, byte_classes: bool = False) -> str:
    """With `byte_classes`, for an engine that matches a class against one byte of UTF-8."""
    return _Writer(grammar, byte_classes).text()


class _Writer:
    """Writes only the rules that the root can reach."""

    def __init__(self, grammar: Grammar, byte_classes: bool) -> None:
        self._grammar = grammar
        self._spell_class = cache(self._bytes if byte_classes else self._class)
        self._names: dict[Hashable, str] = {}
        self._rules: list[tuple[str, Callable[[], str]]] = []
        self._rules.append(("root", lambda: self._options(grammar.root)))

    def text(self) -> str:
        return "".join(f"{name} ::= {body()}\n" for name, body in self._rules)

    def _rule(self, key: Hashable, body: Callable[[], str]) -> str:
        if key not in self._names:
            self._names[key] = f"r{len(self._names)}"
            self._rules.append((self._names[key], body))
        return self._names[key]

    def _options(self, options: Sequence[Option]) -> str:
        return " | ".join(" ".join(map(self._symbol, option)) or '""' for option in options)

    def _symbol(self, symbol: Symbol) -> str:
        if isinstance(symbol, str):
            return '"' + re.sub(r'[^ -~]|["\\]', lambda char: escape(ord(char[0])), symbol) + '"'
        if isinstance(symbol, Chars):
            return self._spell_class(symbol)
        return self._rule(symbol, lambda: self._options(self._grammar.rules[symbol]))

    def _class(self, chars: Chars) -> str:
        text = f"[{chars.as_class()}]"
        return text if len(text) <= _LONGEST_INLINE_CLASS else self._rule(chars, lambda: text)

    def _bytes(self, chars: Chars) -> str:
        wide, narrow = chars & BEYOND_ASCII, chars & _ASCII
        if wide == BEYOND_ASCII:  # A negated class does take whole characters.
            return f"[^{(_ASCII - narrow).as_class() or escape(0)}]"
        options = [self._class(narrow)] if narrow else []
        for marker, count, span in _UTF8:
            options += self._coded(wide & span, marker, count)
        return self._rule(("bytes", chars), lambda: " | ".join(options)) if wide else options[0]

    def _coded(self, numbers: Chars, marker: int, count: int) -> Iterator[str]:
        """A byte with this marker, and `count` more."""
        for digits, rests in divided(numbers, 64**count):
            # Twice, since a class of just one member would be read as a character.
            first = f"[{digits.shifted(marker).as_class() * 2}]"
            rest = partial(" | ".join, self._coded(rests, 0x80, count - 1))
            yield f"{first} {self._rule((rests, count), rest)}" if count else first


def read(source: str) -> Grammar:
    """Raises `UnsupportedError` for a grammar that names tokens, which only llama.cpp can read."""
    return _Reader(source).grammar()


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._tokens = _TOKEN.finditer(source)
        self._builder = Builder(Budget())
        self._defined: dict[str, list[Option]] = {}
        self._used: dict[str, int] = {}
        self._next()

    def grammar(self) -> Grammar:
        while self._skip_newlines():
            if not self._token.endswith("::="):
                self._fail("a rule such as name ::= ...")
            name = self._next().removesuffix("::=").strip()
            self._defined[name] = self._options(0)
            if self._token not in ("", *_NEWLINES):
                self._fail("the end of the rule")
        root = self._reference("root")
        if missing := sorted(self._used.keys() - self._defined.keys()):
            raise OptionError(f"The grammar has no rule named {missing[0]}. Add one.")
        grammar = self._builder.finish((root,))
        if not grammar.root or _is_left_recursive(grammar):
            raise OptionError(
                "A rule of the grammar begins with itself or never ends. Write repeats with * or +."
            )
        return grammar

    def _next(self) -> str:
        self._builder.budget.spend()
        last, found = getattr(self, "_token", ""), next(self._tokens, None)
        self._token: str = found[1] if found else ""
        self._at = found.start(1) if found else len(self._source)
        return last

    def _skip_newlines(self) -> str:
        while self._token in _NEWLINES:
            self._next()
        return self._token

    def _fail(self, expected: str) -> NoReturn:
        line = self._source.count("\n", 0, self._at) + 1
        rest = self._source[self._at :].partition("\n")[0]
        found = f"{rest!r:.40}" if rest else "nothing"
        raise OptionError(
            f"The grammar is not valid GBNF: line {line} has {found} in place of {expected}."
        )

    def _reference(self, name: str) -> int:
        self._used[name] = self._builder.rule(name, partial(self._defined.__getitem__, name))
        return self._used[name]

    def _options(self, depth: int) -> list[Option]:
        if depth > DEPTH:
            self._fail(f"at most {DEPTH} levels of brackets")
        options = [self._sequence(depth)]
        while self._token == "|":
            self._next()
            options.append(self._sequence(depth))
        return options

    def _sequence(self, depth: int) -> Option:
        symbols: list[Symbol] = []
        self._skip_newlines()
        while (self._skip_newlines() if depth else self._token) not in ("", "|", ")", *_NEWLINES):
            if symbols and (counts := _counts(self._token)):
                symbols.append(self._builder.repeat((symbols.pop(),), *counts))
            else:
                symbols.append(self._symbol(depth))
            self._next()
        return tuple(symbols)

    def _symbol(self, depth: int) -> Symbol:
        token = self._token
        if token == "(":
            self._next()
            group = self._builder.either(*self._options(depth + 1))
            if self._token != ")":
                self._fail("a closing bracket")
            return group
        if re.fullmatch(r"[\w-]+", token):
            return self._reference(token)
        if token == ".":
            return ANY
        if len(token) > 1 and token[0] == '"':
            return "".join(chr(_code(char)) for char in re.findall(_CHAR, token[1:-1]))
        if len(token) > 1 and token[0] == "[":
            pairs = re.findall(f"({_CHAR})(?:-({_CHAR}))?", token[1:-1].removeprefix("^"))
            chars = Chars((_code(first), _code(last or first)) for first, last in pairs)
            return ANY - chars if token[1] == "^" else chars
        if len(token) > 1 and token[0] in "<!":
            raise UnsupportedError("The grammar names tokens, so only its engine can check it.")
        self._fail("a closed string, a closed class or a rule's name")


def _counts(token: str) -> tuple[int, int | None] | None:
    if len(token) < 2 or token[0] != "{":
        return _REPEATS.get(token)
    least, comma, most = token[1:-1].partition(",")
    return int(least), int(most) if most.strip() else None if comma else int(least)


def _code(char: str) -> int:
    if len(char) > 2:
        return min(int(char[2:], 16), 0x10FFFF)
    return ord({r"\t": "\t", r"\r": "\r", r"\n": "\n"}.get(char, char[-1]))


def _is_left_recursive(grammar: Grammar) -> bool:
    """Settles each rule once all that it can begin with are settled. A circle never is."""
    may_be_empty: dict[Symbol, bool] = {}
    waiting: dict[int, list[int]] = {}
    pending = list(range(len(grammar.rules)))
    while pending:
        number = pending.pop()
        firsts = [
            next((s for s in option if s != "" and not may_be_empty.get(s)), None)
            for option in grammar.rules[number]
        ]
        if unsettled := [s for s in firsts if isinstance(s, int) and s not in may_be_empty]:
            waiting.setdefault(unsettled[0], []).append(number)
        else:
            may_be_empty[number] = None in firsts
            pending += waiting.pop(number, ())
    return bool(waiting)
