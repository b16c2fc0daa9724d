"""Context-free grammars: building one, and following a text through it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import TypeAlias

from .automata import State
from .chars import Chars, union
from .limits import ENDLESS, Budget

Symbol: TypeAlias = int | str | Chars
"""A rule's number, literal text, or one character of a set."""
Option: TypeAlias = tuple[Symbol, ...]
Place: TypeAlias = frozenset[Option]
"""Each way to go on from some text. None begins with a rule, and an empty one may end there."""

_BLOCK = 200


class Grammar:
    """`rules[n]` lists the options of rule n. It has no left recursion."""

    def __init__(self, rules: Sequence[Sequence[Option]], root: Sequence[Option]) -> None:
        self.rules = rules
        self.root = root
        self._step = lru_cache(maxsize=4096)(self._step_anew)

    def start(self) -> Place:
        return self._expand(self.root)

    def follow(self, place: Place, text: str) -> Place:
        """The place after `text`. It is empty if the grammar rules the text out."""
        for char in text:
            place = self._step(place, char)
        return place

    def accepts(self, text: str) -> bool:
        return () in self.follow(self.start(), text)

    def after(self, text: str) -> Grammar:
        """The grammar of what may follow `text`."""
        return Grammar(self.rules, list(self.follow(self.start(), text))) if text else self

    def _step_anew(self, place: Place, char: str) -> Place:
        return self._expand(rest for way in place if (rest := _after(way, char)) is not None)

    def _expand(self, ways: Iterable[Option]) -> Place:
        pending, seen, ready = list(ways), set(), []
        while pending:
            if (way := pending.pop()) in seen:
                continue
            seen.add(way)
            if way and isinstance(way[0], int):
                pending += [option + way[1:] for option in self.rules[way[0]]]
            elif way and way[0] == "":
                pending.append(way[1:])
            else:
                ready.append(way)
        return frozenset(ready)


def _after(way: Option, char: str) -> Option | None:
    head = way[0] if way else None
    if isinstance(head, str) and head[0] == char:
        return (head[1:], *way[1:])
    return way[1:] if isinstance(head, Chars) and ord(char) in head else None


def first_chars(way: Option) -> Chars:
    """What can come next on one of a place's ways."""
    head = way[0] if way else ""
    return head if isinstance(head, Chars) else Chars.of(str(head)[:1])


def next_chars(place: Place) -> Chars:
    return union(tuple(map(first_chars, place)))


class Builder:
    def __init__(self, budget: Budget, rules: Sequence[Sequence[Option]] = ()) -> None:
        self.budget = budget
        self._rules = list(rules)
        self._numbers: dict[Hashable, int] = {}
        self._unwritten: list[tuple[int, Callable[[], Iterable[Option]]]] = []

    def rule(self, key: Hashable, options: Callable[[], Iterable[Option]]) -> int:
        """The one rule with this key. It is written later, so it may refer to itself."""
        self.budget.spend()
        if key not in self._numbers:
            self._numbers[key] = len(self._rules)
            self._unwritten.append((len(self._rules), options))
            self._rules.append(())
        return self._numbers[key]

    def either(self, *options: Option) -> int:
        return self.rule(options, lambda: options)

    def repeat(self, item: Option, least: int, most: int | None) -> int:
        if most is not None and most >= ENDLESS:
            most = None

        def options() -> Iterable[Option]:
            def fewer(count: int) -> int:
                return self.repeat(item, max(least - count, 0), most and most - count)

            if least >= ENDLESS or (most is not None and most < least):
                return
            if least >= _BLOCK:
                yield self.either(item * _BLOCK), fewer(_BLOCK)
            elif least:
                yield *item * least, fewer(least)
            elif most is not None and most > _BLOCK:
                yield self.either(item * _BLOCK), fewer(_BLOCK)
                yield (self.repeat(item, 0, _BLOCK - 1),)
            else:
                yield ()
                if most != 0:
                    yield *item, fewer(1)

        return self.rule(("repeat", item, least, most), options)

    def words(self, words: Collection[str]) -> int:
        """One of these texts. They share their beginnings, so an engine follows only one."""

        def options(ordered: Sequence[str]) -> Iterable[Option]:
            self.budget.spend(len(ordered) // 4)
            for _, group in groupby(ordered, key=lambda word: word[:1]):
                alike = list(group)
                stem = os.path.commonprefix(alike)  # noqa: RUF071
                if len(alike) == 1:
                    yield (stem,)
                else:
                    rests = tuple(word[len(stem) :] for word in alike)
                    yield stem, self.rule(("words", rests), partial(options, rests))

        ordered = tuple(sorted(set(words)))
        return self.rule(("words", ordered), partial(options, ordered))

    def automaton(
        self,
        states: Sequence[State],
        spell: Callable[[Chars], Iterable[Option]] = lambda chars: [(chars,)],
        end: Option = (),
    ) -> int:
        """`spell` gives the ways to write one of a set's characters. `end` follows the text."""
        first = len(self._rules)
        self._rules += [()] * len(states)
        for number, (accepts, moves) in enumerate(states, first):
            options = [(*way, first + target) for chars, target in moves for way in spell(chars)]
            self.budget.spend(sum(len(chars.edges) // 32 + 1 for chars, _ in moves))
            self._rules[number] = [end] * accepts + options
        return first

    def finish(self, *root: Option) -> Grammar:
        """The grammar, without options that no text can complete: a model would be stuck there."""
        start = self.either(*root)
        while self._unwritten:
            number, options = self._unwritten.pop()
            self._rules[number] = list(dict.fromkeys(options()))
            self.budget.spend(len(self._rules[number]))
        alive = _completable(self._rules)
        rules = [
            [option for option in options if all(_is_alive(each, alive) for each in option)]
            for options in self._rules
        ]
        return Grammar(rules, rules[start])


def _is_alive(symbol: Symbol, alive: Collection[int]) -> bool:
    return symbol in alive if isinstance(symbol, int) else symbol == "" or bool(symbol)


def _completable(rules: Sequence[Sequence[Option]]) -> set[int]:
    waiting: dict[int, list[tuple[int, Option]]] = {}
    pending = [(number, option) for number, options in enumerate(rules) for option in options]
    alive: set[int] = set()
    while pending:
        number, option = pending.pop()
        if number in alive:
            continue
        missing = next((each for each in option if not _is_alive(each, alive)), None)
        if missing is None:
            alive.add(number)
            pending += waiting.pop(number, ())
        elif isinstance(missing, int):
            waiting.setdefault(missing, []).append((number, option))
    return alive
