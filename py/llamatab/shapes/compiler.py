"""Compiles a JSON schema to a grammar that bars no valid value, and as few others as it can."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

from . import numbers
from .automata import Except, Length, Machine, Merged, State, intersect
from .cases import Case, Cases, counts, gather, item_nodes, kinds_of, property_nodes
from .grammar import Builder, Grammar, Option
from .json_text import JsonText
from .limits import Budget, TooLargeError
from .patterns import Pattern
from .schema import Node, Schema
from .validation import Validator

_MOST_COUNTED = 2_000
"""Of the states in which an array or an object counts its members."""
_MOST_UNIQUE = 8
_MOST_KEY_PATTERNS = 4
_LONGEST_BOUND = 40
_SIGNS = {
    "minimum": (0, 1),
    "exclusiveMinimum": (1,),
    "maximum": (-1, 0),
    "exclusiveMaximum": (-1,),
}
# llama.cpp refuses long chains of rules that each begin with the next.
_SKIPS_IN_A_RULE = 16


def compile_schema(
    schema: Schema, validator: Validator, budget: Budget
) -> tuple[Grammar, set[str]]:
    """The grammar, and the keywords that a text which follows it may still break."""
    compiler = _Compiler(schema, validator, budget)
    return compiler.builder.finish((compiler.value([schema.root]),)), compiler.checked


class _Compiler:
    def __init__(self, schema: Schema, validator: Validator, budget: Budget) -> None:
        self.builder = Builder(budget)
        self._patterns = schema.patterns
        self._budget = budget
        self._text = JsonText(self.builder)
        self._cases = Cases(validator, budget)
        self.checked = self._cases.checked

    def value(self, nodes: Sequence[Node]) -> int:
        """The rule for a value that fits all of these."""
        needed = tuple(dict.fromkeys(filter(None, nodes)))

        def options() -> Iterator[Option]:
            given = []
            for case in self._cases.of(needed):
                listed = self._cases.listed(case)
                if listed is None:
                    yield from self._unlisted(case)
                else:
                    given += listed
            yield from self._text.one_of(given)

        return self.builder.rule(("value", frozenset(needed)), options)

    def _unlisted(self, case: Case) -> Iterator[Option]:
        kinds = kinds_of(case)
        simple = [None] * ("null" in kinds) + [True, False] * ("boolean" in kinds)
        yield from self._text.one_of(value for value in simple if self._cases.fits(value, case))
        if any(isinstance(value, list | dict) for value in _excluded(case)):
            self.checked.add("not")
        if kinds & {"integer", "fraction"}:
            yield (self._number(case),)
        if "string" in kinds:
            yield (self._string(case),)
        if "array" in kinds:
            yield self._array(case)
        if "object" in kinds:
            yield self._object(case)

    def _number(self, case: Case) -> int:
        kinds = kinds_of(case)
        limits = [numbers.Compared(n, (-1, 1)) for n in self._short(_excluded(case), "not")]
        for keyword, signs in _SIGNS.items():
            bounds = self._short(gather(case, keyword), keyword)
            limits += [numbers.Compared(bound, signs) for bound in bounds]
        steps = [numbers.Multiple.of(step) for step in gather(case, "multipleOf")]
        if any(step.decimals or "fraction" in kinds for step in steps):
            self.checked.add("multipleOf")  # The validator divides floats, which are rounded.
        if "fraction" not in kinds:
            syntax = numbers.INTEGER
        elif "integer" not in kinds:
            syntax = numbers.FRACTION
            self.checked.add("not")  # 1.5e1 is an integer
        else:
            syntax = numbers.PLAIN if steps else numbers.COMPARABLE if limits else numbers.NUMBER

        def options() -> Iterator[Option]:
            machines: list[Machine] = [numbers.spelled(syntax), *limits]
            plans = [("", [*machines, *steps])] + [("multipleOf", machines)] * bool(steps)
            plans.append(("minimum and maximum", machines[:1]))
            yield (self.builder.automaton(self._first_small_enough(plans)),)

        return self.builder.rule(("number", syntax, *limits, *steps), options)

    def _short(self, values: Sequence[Any], keyword: str) -> Iterator[float]:
        """The numbers among `values` that have few enough digits for a grammar."""
        for value in values:
            if isinstance(value, int | float) and not isinstance(value, bool):
                if value and abs(math.log10(abs(value))) > _LONGEST_BOUND:
                    self.checked.add(keyword)
                else:
                    yield value

    def _first_small_enough(self, plans: Sequence[tuple[str, Sequence[Machine]]]) -> list[State]:
        """Each plan is looser than the one before, and names the keyword that it gives up."""
        for keyword, machines in plans[:-1]:
            self.checked.update([keyword] if keyword else [])
            with suppress(TooLargeError):
                return intersect(machines, self._budget)
        self.checked.add(plans[-1][0])
        return intersect(plans[-1][1], self._budget)

    def _string(self, case: Case, *, other_than: Sequence[str] = ()) -> int:
        wanted: list[Pattern] = gather(case, "pattern") + gather(case, "format")
        unwanted: list[Pattern] = gather(case, "unmatched")
        words = frozenset(each for each in (*_excluded(case), *other_than) if isinstance(each, str))
        least, most = counts(case, "Length")
        if not all(pattern.exact for pattern in wanted + unwanted):
            self.checked.add("pattern")

        def options() -> Iterator[Option]:
            if not (wanted or unwanted or words) and (least or most is not None):
                yield self._text.string_of_length(least, most)
                return
            budget = self._budget
            machines: list[Machine] = [pattern.machine(budget) for pattern in wanted]
            machines += [Merged(p.machine(budget), negated=True) for p in unwanted if p.exact]
            machines += [Except(words)] if words else []
            plans: list[tuple[str, Sequence[Machine]]] = [("", [*machines, Length(least, most)])]
            if most is not None or least:
                plans.append(("minLength" if most is None else "maxLength", machines))
            loosest = [pattern.machine(budget, lookarounds=False) for pattern in wanted[:1]]
            plans.append(("pattern" if wanted else "propertyNames", loosest))
            yield self._text.string(self._first_small_enough(plans))

        key = ("string", frozenset(wanted), frozenset(unwanted), words, least, most)
        return self.builder.rule(key, options)

    def _array(self, case: Case) -> Option:
        least, most = counts(case, "Items")
        fixed = max(map(len, gather(case, "prefixItems")), default=0)
        sought = self._sought(case, max(fixed, least, most or 0))
        unique = self._unique_items(case, fixed, sought) if most is None or most > 1 else None
        comma, closing = self._text.comma, (self._text.space, "]")
        top = max(fixed, least, 1) if most is None else most

        def rest(index: int, found: int, used: frozenset[int]) -> int:
            """The items from `index` on, after `found` that `contains` seeks."""
            state = (min(index, top), found, used)
            return self.builder.rule(("items", case, *state), partial(options, *state))

        def options(index: int, found: int, used: frozenset[int]) -> Iterator[Option]:
            nodes, before = item_nodes(case, index), comma if index else ()
            if not sought and unique is None and index >= max(fixed, 1):
                item = (*comma, self.value(nodes))
                left = None if most is None else most - index
                yield self.builder.repeat(item, max(least - index, 0), left), *closing
                return
            if index >= least and found >= sought.get("minContains", 1 if sought else 0):
                yield closing if index else ("]",)
            if index == most:
                return
            if unique is not None:
                for number in sorted(set(range(len(unique))) - used):
                    after = rest(index + 1, found, used | {number})
                    yield *before, self._text.exactly(unique[number]), after
                return
            limit = sought.get("maxContains")
            if found < (sought.get("minContains", 1) if limit is None else limit) and sought:
                after = rest(index + 1, found + 1, used)
                yield *before, self.value([*nodes, sought["contains"]]), after
            if limit is not None:
                nodes.append(self._cases.negation(sought["contains"]))
            yield *before, self.value(nodes), rest(index + 1, found, used)

        return "[", self._text.space, rest(0, 0, frozenset())

    def _sought(self, case: Case, length: int) -> Node:
        """The node whose `contains` the grammar counts, or an empty one."""
        nodes = [node for node in case if "contains" in node]
        small = [n for n in nodes if (length + 1) * (_most_sought(n) + 1) <= _MOST_COUNTED][:1]
        if len(small) < len(nodes):
            self.checked.add("contains")
        return small[0] if small else Node()

    def _unique_items(self, case: Case, fixed: int, sought: Node) -> list[Any] | None:
        """The few values that the items are drawn from, if they must differ and can be listed."""
        if not any(gather(case, "uniqueItems")):
            return None
        values: list[Any] = []
        for each in self._cases.of(item_nodes(case, 0)):
            listed = self._cases.listed(each)
            values += [object()] * (_MOST_UNIQUE + 1) if listed is None else listed
        if fixed or sought or len(values) > _MOST_UNIQUE:
            self.checked.add("uniqueItems")
            return None
        earlier = [Node(enum=values[:index]) for index in range(len(values))]
        return [
            v for v, seen in zip(values, earlier, strict=True) if not self._cases.fits(v, [seen])
        ]

    def _object(self, case: Case) -> Option:
        """Named properties come in the schema's order, and any others after them."""
        required = dict.fromkeys(name for names in gather(case, "required") for name in names)
        declared = (name for properties in gather(case, "properties") for name in properties)
        names = list(dict.fromkeys([*declared, *required]))
        members = [self._named_member(case, name) for name in names]
        other = self.builder.rule(("other", case), partial(self._other_members, case, names))
        least, most = counts(case, "Properties")
        if least <= len(required):
            least = 0
        if least > 1:
            self.checked.add("minProperties")  # a name that comes twice counts once
        if (len(names) + 1) * max(least, most or 0) > _MOST_COUNTED:
            self.checked.add("minProperties" if most is None else "maxProperties")
            least, most = 0, None
        top = max(least, 1) if most is None else most

        def rest(index: int, count: int) -> int:
            state = (index, min(count, top))
            return self.builder.rule(("members", case, *state), partial(options, *state))

        def options(first: int, count: int) -> Iterator[Option]:
            before = self._text.comma if count else ()
            for index in range(first, len(names)):
                if index == first + _SKIPS_IN_A_RULE:
                    yield (rest(index, count),)
                    return
                if count != most:
                    yield *before, *members[index], rest(index + 1, count + 1)
                if names[index] in required:
                    return
            if count != most:
                yield *before, other, rest(len(names), count + 1)
            if count >= least:
                yield (self._text.space, "}") if count else ("}",)

        return "{", self._text.space, rest(0, 0)

    def _named_member(self, case: Case, name: str) -> Option:
        sources = {key for patterns in gather(case, "patternProperties") for key in patterns}
        matched = {source for source in sources if self._patterns[source].matches(name)}
        if not self._cases.fits(name, gather(case, "propertyNames")):
            return (self.builder.either(),)
        value = self.value(property_nodes(case, name, matched))
        return self._text.exactly(name), *self._text.colon, value

    def _other_members(self, case: Case, names: Sequence[str]) -> Iterator[Option]:
        sources = sorted(
            {key for patterns in gather(case, "patternProperties") for key in patterns}
        )
        if len(sources) > _MOST_KEY_PATTERNS:
            self.checked.add("patternProperties")
            yield self._string((), other_than=names), *self._text.colon, self.value([])
            return
        for hits in product((True, False), repeat=len(sources)):
            matched = {source for source, hit in zip(sources, hits, strict=True) if hit}
            nodes = property_nodes(case, None, matched)
            if not self._cases.of(nodes):
                continue
            sides = [
                {"pattern" if s in matched else "unmatched": self._patterns[s]} for s in sources
            ]
            keys = [Node(type=["string"]), *map(Node, sides), *gather(case, "propertyNames")]
            for key in self._cases.of(keys):
                listed = self._cases.listed(key)
                if listed is None:
                    spelling = self._string(key, other_than=names)
                else:
                    spelling = self.builder.either(*self._text.one_of(set(listed) - set(names)))
                yield spelling, *self._text.colon, self.value(nodes)


def _excluded(case: Case) -> list[Any]:
    return [value for values in gather(case, "excluded") for value in values]


def _most_sought(node: Node) -> int:
    return int(max(node.get("minContains", 1), node.get("maxContains", 0)))
