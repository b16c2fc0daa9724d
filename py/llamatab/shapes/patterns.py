"""A regular expression as an automaton, and a way to match it that always ends soon."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

from ..errors import OptionError
from .automata import Merged
from .chars import Chars
from .limits import Budget
from .regex_syntax import REST, Behind, Either, Loop, Reading, Term, parse

_BACKTRACKS = 1e8
"""The most that `re` is given to do, since nothing can interrupt it."""
_SHORT_TEXT = 50

Duties: TypeAlias = frozenset[tuple[bool, frozenset["Thread"]]]
"""The lookaheads still open: whether each must match, and its own threads."""
Thread: TypeAlias = tuple[Term, Duties]
"""What is left to match."""
_MATCHED: Thread = (REST, frozenset())


class Pattern:
    """With `whole`, all of a text must match. Without, any part of it may, as in JSON Schema."""

    def __init__(self, source: str, budget: Budget, *, whole: bool = False) -> None:
        self._compiled, self._tree = parse(source)
        self._whole = whole
        self._reading = Reading(self._tree, budget)
        self.python = self._compiled.pattern
        self.exact = self._reading.exact
        """Whether the automaton accepts only matches. It always accepts all of them."""
        self.is_quick = self._backtracks(_SHORT_TEXT) <= _BACKTRACKS
        if not (self.exact or self.is_quick):
            raise self._too_slow(_SHORT_TEXT)

    def machine(self, budget: Budget, *, lookarounds: bool = True) -> PatternMachine:
        reading = self._reading if lookarounds else Reading(self._tree, budget, lookarounds=False)
        return PatternMachine(reading, budget, whole=self._whole)

    def matches(self, text: str) -> bool:
        if self._backtracks(len(text)) <= _BACKTRACKS:
            return bool((self._compiled.fullmatch if self._whole else self._compiled.search)(text))
        if not self.exact:
            raise self._too_slow(len(text))
        machine = Merged(self.machine(Budget(work="check")))
        state = machine.start
        for char in text:
            state = next(iter(machine.step(state, ord(char))), frozenset())
        return machine.accepts(state)

    def _backtracks(self, length: int) -> float:
        first = self._reading.term[:1]
        anchored = self._whole or (first and isinstance(first[0], Behind) and not first[0].wanted)
        return _ways(self._tree, length + 1) * (1 if anchored else length + 1)

    def _too_slow(self, length: int) -> OptionError:
        return OptionError(
            f"The pattern {self.python!r:.80} could take too long to check: more than the limit "
            f"of {_BACKTRACKS:,.0f} steps on {length:,} characters. Use fewer repeats, or do "
            "without backreferences, long lookbehinds and atomic groups."
        )


def _ways(tree: Any, length: int) -> float:
    """An upper bound on the ways in which a backtracking matcher can try the tree."""
    ways = 1.0
    for name, value in tree:
        match str(name):
            case "BRANCH":
                ways *= sum(_ways(option, length) for option in value[1])
            case "GROUPREF_EXISTS":
                ways *= sum(_ways(option or (), length) for option in value[1:])
            case "SUBPATTERN" | "ASSERT" | "ASSERT_NOT":
                ways *= _ways(value[-1], length)
            case "ATOMIC_GROUP":
                ways *= _ways(value, length)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = value
                most = min(most, least + length)
                exponent = math.log(_ways(body, length)) * most
                ways *= (most - least + 1) * math.exp(min(exponent, 100))
    return min(ways, 1e100)


class PatternMachine:
    """A state is one thread, and the sets that hold the character before it."""

    def __init__(self, reading: Reading, budget: Budget, *, whole: bool) -> None:
        self._reading = reading
        self._budget = budget
        self._known: dict[Any, set[Thread]] = {}
        term = reading.term if whole else REST + reading.term + REST
        self.start: Any = ((term, frozenset()), frozenset())

    def sets(self, state: Any) -> Iterable[Chars]:
        (term, duties), _ = state
        if term and isinstance(term[0], Chars) and not duties:
            return term[0], *self._reading.sets_behind
        return self._reading.sets

    def step(self, state: Any, code: int) -> Collection[Any]:
        behind = frozenset(chars for chars in self._reading.sets_behind if code in chars)
        return [(thread, behind) for thread in self._advance(state[0], state[1], code)]

    def accepts(self, state: Any) -> bool:
        return bool(self._advance(state[0], state[1], None))

    def _advance(self, thread: Thread, behind: Any, code: int | None) -> set[Thread]:
        """The threads after one more character. A `code` of None is the end of the text."""
        self._budget.spend(1 + len(thread[0]) // 64)
        if (key := (thread, behind, code)) in self._known:
            return self._known[key]
        after: set[Thread] = set()
        carried = self._carry(thread[1], behind, code)
        pending = [] if carried is None else [(thread[0], carried)]
        seen = set()
        while pending:
            term, duties = here = pending.pop()
            if here in seen:
                continue
            seen.add(here)
            self._budget.spend()
            if not term:
                after.update([_MATCHED] if code is None else [])
                continue
            head, rest = term[0], term[1:]
            if isinstance(head, Chars):
                after.update([(rest, duties)] if code is not None and code in head else [])
            elif isinstance(head, Either):
                pending += [(option + rest, duties) for option in head.options]
            elif isinstance(head, Loop):
                if not head.least:
                    pending.append((rest, duties))
                if head.most:
                    again = Loop(head.body, max(head.least - 1, 0), head.most - 1)
                    pending.append(((head.body, again, *rest), duties))
            elif isinstance(head, Behind):
                if (head.chars in behind) == head.wanted:
                    pending.append((rest, duties))
            else:
                duty = (head.wanted, frozenset([(head.body + REST, _MATCHED[1])]))
                if (more := self._carry([duty], behind, code)) is not None:
                    pending.append((rest, duties | more))
        self._known[key] = after
        return after

    def _carry(
        self, duties: Iterable[tuple[bool, frozenset[Thread]]], behind: Any, code: int | None
    ) -> Duties | None:
        """The lookaheads that are still open after the character. None if one has failed."""
        still = []
        for wanted, threads in duties:
            after = frozenset(new for each in threads for new in self._advance(each, behind, code))
            if after and _MATCHED not in after:
                still.append((wanted, after))
            elif bool(after) != wanted:
                return None
        return frozenset(still)
