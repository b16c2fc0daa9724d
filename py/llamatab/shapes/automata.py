"""Finite automata over characters, and the automaton of the texts that several accept."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product, takewhile
from typing import Any, NamedTuple, Protocol

from .chars import Chars, partition, union
from .limits import STATES, Budget, TooLargeError


class Machine(Protocol):
    """An automaton whose states are made on demand. They are hashable."""

    @property
    def start(self) -> Any: ...

    def sets(self, state: Any) -> Iterable[Chars]:
        """The sets of characters that `step` tells apart in this state."""

    def step(self, state: Any, code: int) -> Collection[Any]: ...

    def accepts(self, state: Any) -> bool: ...


class State(NamedTuple):
    accepts: bool
    moves: list[tuple[Chars, int]]


class Merged:
    """Follows all of a machine's paths as one. With `negated`, it accepts the other texts."""

    def __init__(self, machine: Machine, *, negated: bool = False) -> None:
        self._machine = machine
        self._negated = negated
        self.start = frozenset([machine.start])
        # Beside other machines, the same state is met many times.
        self.sets = cache(self._sets)
        self.step = cache(self._step)
        self.accepts = cache(self._accepts)

    def _sets(self, state: frozenset[Any]) -> Iterable[Chars]:
        return frozenset(chars for each in state for chars in self._machine.sets(each))

    def _step(self, state: frozenset[Any], code: int) -> Collection[Any]:
        after = frozenset(new for each in state for new in self._machine.step(each, code))
        return [after] if after or self._negated else []

    def _accepts(self, state: frozenset[Any]) -> bool:
        return any(map(self._machine.accepts, state)) != self._negated


class Except:
    """Any text but these. A state is the text so far, or None once it begins none of them."""

    start = ""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = set(words)
        self._next: dict[str | None, set[str]] = {"": set()}
        for word in self._words:
            for index, char in enumerate(word):
                self._next.setdefault(word[:index], set()).add(char)

    def sets(self, state: str | None) -> Iterable[Chars]:
        return map(Chars.of, self._next.get(state, ()))

    def step(self, state: str | None, code: int) -> Collection[Any]:
        return [f"{state}{chr(code)}" if chr(code) in self._next.get(state, ()) else None]

    def accepts(self, state: str | None) -> bool:
        return state not in self._words


@dataclass(frozen=True)
class Length:
    least: int
    most: int | None
    start = 0

    def sets(self, state: int) -> Iterable[Chars]:
        return ()

    def step(self, state: int, code: int) -> Collection[Any]:
        if self.most is None:
            return [min(state + 1, self.least)]
        return [state + 1] if state < self.most else []

    def accepts(self, state: int) -> bool:
        return state >= self.least


def intersect(machines: Sequence[Machine], budget: Budget) -> list[State]:
    """The first state is the start. Some may lead nowhere: the grammar drops those."""
    found = [tuple(machine.start for machine in machines)]
    numbers = {found[0]: 0}
    states = []
    for each in found:
        pairs = list(zip(machines, each, strict=True))
        targets: dict[int, list[Chars]] = {}
        for part in partition(frozenset(chars for m, state in pairs for chars in m.sets(state))):
            budget.spend()
            steps = list(takewhile(bool, (m.step(state, part.edges[0]) for m, state in pairs)))
            for after in product(*steps) if len(steps) == len(pairs) else ():
                if numbers.setdefault(after, len(found)) == len(found):
                    found.append(after)
                targets.setdefault(numbers[after], []).append(part)
        if len(found) > STATES:
            raise TooLargeError(
                f"A pattern needs more than the limit of {STATES:,} states. Use smaller counts, "
                "or fewer lookaheads."
            )
        moves = [(union(tuple(parts)), target) for target, parts in targets.items()]
        states.append(State(all(m.accepts(state) for m, state in pairs), moves))
    return states
