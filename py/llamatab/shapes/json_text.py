"""Rules for the small parts of JSON text: white space, strings and given values."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .automata import State
from .chars import ANY, Chars, divided
from .grammar import Builder, Option, Symbol

_PLAIN = ANY - Chars([(0, 0x1F)]) - Chars.of('"\\')
_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
# No encoder needs \u for these, and leaving them out keeps the grammar small.
_PRINTABLE = Chars([(0x20, 0x7E)])
_INDENT = 20


class JsonText:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._spellings: dict[Chars, list[Option]] = {}
        indent = builder.repeat((Chars.of(" \t"),), 0, _INDENT)
        self.space = builder.either((), (" ",), ("\n", indent))
        """Bounded, since a model that may pad for ever often does."""
        self.comma: Option = (",", self.space)
        self.colon: Option = (":", self.space)

    def string(self, states: Sequence[State]) -> Option:
        return '"', self._builder.automaton(states, self._spell, end=('"',))

    def string_of_length(self, least: int, most: int | None) -> Option:
        char = self._builder.either(*self._spell(ANY))
        return '"', self._builder.repeat((char,), least, most), '"'

    def one_of(self, values: Iterable[Any]) -> Iterator[Option]:
        words = set()
        for value in values:
            self._builder.budget.spend()
            if isinstance(value, list):
                yield self._enclosed("[", [(self.exactly(item),) for item in value], "]")
            elif isinstance(value, dict):
                pairs = [(self.exactly(k), *self.colon, self.exactly(v)) for k, v in value.items()]
                yield self._enclosed("{", pairs, "}")
            else:
                words |= {json.dumps(value), json.dumps(value, ensure_ascii=False)}
                if isinstance(value, float) and value.is_integer():
                    words.add(str(int(value)))
        yield (self._builder.words(words),)

    def exactly(self, value: Any) -> Symbol:
        if isinstance(value, str) and value.isascii():
            return json.dumps(value)
        return self._builder.either(*self.one_of([value]))

    def _enclosed(self, opening: str, parts: Sequence[Option], closing: str) -> Option:
        inside = [symbol for part in parts for symbol in (*self.comma, *part)][1:]
        return opening, *inside, self.space, closing

    def _spell(self, chars: Chars) -> list[Option]:
        """The ways to write one of these characters inside a string."""
        if chars not in self._spellings:
            letters = "".join(v for char, v in _SHORT_ESCAPES.items() if ord(char) in chars)
            escaped = self._builder.either((Chars.of(letters),), self._coded(chars - _PRINTABLE))
            self._spellings[chars] = [(chars & _PLAIN,), ("\\", escaped)]
        return self._spellings[chars]

    def _coded(self, chars: Chars) -> Option:
        def options() -> Iterator[Option]:
            yield (self._hex(chars & Chars([(0, 0xFFFF)]), 4),)
            for highs, lows in divided(chars.shifted(-0x10000), 0x400):
                high, low = highs.shifted(0xD800), lows.shifted(0xDC00)
                yield self._hex(high, 4), "\\u", self._hex(low, 4)

        return "u", self._builder.rule(("coded", chars), options)

    def _hex(self, numbers: Chars, width: int) -> int:
        def options() -> Iterator[Option]:
            for digits, rests in divided(numbers, 16 ** (width - 1)):
                written = "".join(f"{n:x}{n:X}" for n in range(16) if n in digits)
                yield Chars.of(written), self._hex(rests, width - 1) if width > 1 else ""

        return self._builder.rule(("hex", numbers, width), options)
