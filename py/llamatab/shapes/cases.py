"""Turns a schema's logic (allOf, anyOf, oneOf, not, if, dependencies) into a list of cases.

A value fits a case if it meets the plain keywords of each of its nodes. Every valid value fits
some case. Where an invalid one may fit too, the keyword to blame is added to `checked`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from .limits import ENDLESS, Budget
from .schema import Node, applied_in_place
from .validation import Validator

Case = tuple[Node, ...]

KINDS = frozenset({"null", "boolean", "integer", "fraction", "string", "array", "object"})
"""A fraction is a number that is no integer."""
_LOGIC = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
_LOGIC |= {"dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}
# An engine follows all the cases that begin alike at once, so each costs time at every token.
_MOST_CASES = 64
_MOST_OVERLAPPING = 6
_OPPOSITES = {
    "minimum": ("number", "exclusiveMaximum", 0),
    "maximum": ("number", "exclusiveMinimum", 0),
    "exclusiveMinimum": ("number", "maximum", 0),
    "exclusiveMaximum": ("number", "minimum", 0),
    "minLength": ("string", "maxLength", -1),
    "maxLength": ("string", "minLength", 1),
    "minItems": ("array", "maxItems", -1),
    "maxItems": ("array", "minItems", 1),
    "minProperties": ("object", "maxProperties", -1),
    "maxProperties": ("object", "minProperties", 1),
}
_NEVER = Node(never="not")


def gather(case: Case, keyword: str) -> list[Any]:
    return [node[keyword] for node in case if keyword in node]


def counts(case: Case, noun: str) -> tuple[int, int | None]:
    """The least and the most that `minNoun` and `maxNoun` allow."""
    highest = [most for most in gather(case, f"max{noun}") if most < ENDLESS]
    return max(gather(case, f"min{noun}"), default=0), min(highest, default=None)


def kinds_of(case: Case) -> frozenset[str]:
    kinds = frozenset() if gather(case, "never") else KINDS
    for names in gather(case, "type"):
        kinds &= _kinds(names)
    return kinds


def _kinds(names: Sequence[str]) -> set[str]:
    return {*names, "integer", "fraction"} if "number" in names else set(names)


def item_nodes(case: Case, index: int) -> list[Node]:
    prefixes = [node.get("prefixItems", ()) for node in case]
    return [
        prefix[index] if index < len(prefix) else node.get("items", Node())
        for node, prefix in zip(case, prefixes, strict=True)
    ]


def property_nodes(case: Case, name: str | None, matched: set[str]) -> list[Node]:
    """For a property whose name matches these keys of `patternProperties`."""
    nodes = []
    for node in case:
        own = [each for key, each in node.get("patternProperties", {}).items() if key in matched]
        if name in node.get("properties", ()):
            own.append(node["properties"][name])
        nodes += own or [node.get("additionalProperties", Node())]
    return nodes


class Cases:
    def __init__(self, validator: Validator, budget: Budget) -> None:
        self.checked: set[str] = set()
        self._validator = validator
        self._budget = budget
        self._known: dict[Node, list[Case]] = {}
        self._negations: dict[Node, Node] = {}

    def of(self, nodes: Iterable[Node]) -> list[Case]:
        """The cases of a value that must fit all of these."""
        cases: list[Case] = [()]
        for node in nodes:
            if node not in self._known:
                self._known[node] = self._expand(node)
            cases = self._both(cases, self._known[node], "allOf")
        return cases

    def listed(self, case: Case) -> list[Any] | None:
        """The values that fit, if the case has a list of them."""
        lists = [[value] for value in gather(case, "const")] + gather(case, "enum")
        if not lists:
            return None
        shortest = min(lists, key=len)
        return [value for value in shortest if self.fits(value, case, known=shortest)]

    def fits(self, value: Any, nodes: Iterable[Node], known: object = None) -> bool:
        """`known` is an enum that the value came from, which need not be searched again."""
        for node in nodes:
            if known is not None and node.get("enum") is known:
                node = Node({k: v for k, v in node.items() if k != "enum"})
            if not self._validator.fits(value, node, self._budget):
                return False
        return True

    def _expand(self, node: Node) -> list[Case]:
        plain = Node({keyword: node[keyword] for keyword in node if keyword not in _LOGIC})
        cases: list[Case] = [(plain,) if plain else ()]
        for keyword, options in self._choices(node):
            cases = self._both(cases, [case for each in options for case in self.of(each)], keyword)
        return cases

    def _choices(self, node: Node) -> Iterator[tuple[str, Sequence[Sequence[Node]]]]:
        """For each keyword of logic, the groups of nodes of which one must hold."""
        for each in node.get("allOf", ()):
            yield "allOf", [[each]]
        if "anyOf" in node:
            yield "anyOf", [[each] for each in node["anyOf"]]
        if "oneOf" in node:
            yield "oneOf", [self._alone(node, index) for index in range(len(node["oneOf"]))]
        if "not" in node:
            yield "not", [[self.negation(node["not"])]]
        if "if" in node:
            then, otherwise = node.get("then", Node()), node.get("else", Node())
            yield "if", [[node["if"], then], [self.negation(node["if"]), otherwise]]
        for keyword in ("dependentRequired", "dependentSchemas"):
            for name, needs in node.get(keyword, {}).items():
                met = Node(required=needs) if isinstance(needs, list) else needs
                present = Node(type=["object"], required=[name])
                yield keyword, [[Node(properties={name: _NEVER})], [present, met]]
        for keyword in ("unevaluatedProperties", "unevaluatedItems"):
            if keyword in node:
                yield keyword, [[self._unevaluated(node, keyword)]]

    def _unevaluated(self, node: Node, keyword: str) -> Node:
        """The same rule, for the members that no subschema could evaluate."""
        found = [node]
        for each in found:
            found += applied_in_place(each)
        family = tuple(found)
        if any(
            each.keys() & {"anyOf", "oneOf", "not", "if", "dependentSchemas"} for each in family
        ):
            self.checked.add(keyword)
        takes_all = "items" if keyword == "unevaluatedItems" else "additionalProperties"
        if gather(family, takes_all) or gather(family[1:], keyword):
            return Node()
        if keyword == "unevaluatedItems":
            if gather(family, "contains"):
                self.checked.add(keyword)
                return Node()
            fixed = max(map(len, gather(family, "prefixItems")), default=0)
            return Node(prefixItems=[Node()] * fixed, items=node[keyword])
        named = {
            listing: {name: Node() for names in gather(family, listing) for name in names}
            for listing in ("properties", "patternProperties")
        }
        return Node(named, additionalProperties=node[keyword])

    def _alone(self, node: Node, index: int) -> list[Node]:
        """One option of a oneOf, and the negations of those that may hold beside it."""
        options = node["oneOf"]
        if len(options) > _MOST_CASES and not all("const" in each for each in options):
            self.checked.add("oneOf")
            return [options[index]]
        own, others = options[index], options[:index] + options[index + 1 :]
        if "const" in own:  # a long list of titled values is common, and must be quick
            others = [each for each in others if each.get("const", own["const"]) == own["const"]]
        around = Node({keyword: node[keyword] for keyword in node.keys() & {"type", "required"}})
        rivals = [each for each in others if self.of([around, own, each])]
        if len(rivals) > _MOST_OVERLAPPING:
            self.checked.add("oneOf")
            return [own]
        return [own, *map(self.negation, rivals)]

    def _both(self, left: list[Case], right: list[Case], keyword: str) -> list[Case]:
        if len(left) > 1 and len(right) > 1 and len(left) * len(right) > _MOST_CASES:
            self.checked.add(keyword)
            return left
        self._budget.spend(len(left) * len(right))
        joined = (tuple(dict.fromkeys(a + b)) for a, b in product(left, right))
        return [case for case in dict.fromkeys(joined) if not self._is_empty(case)]

    def _is_empty(self, case: Case, *, look_inside: bool = True) -> bool:
        """True only if nothing fits. It sees clashes of types, of listed values and of tags."""
        self._budget.spend(len(case))
        kinds = kinds_of(case)
        if not kinds or (len(case) > 1 and self.listed(case) == []):
            return True
        if kinds != {"object"} or not look_inside or len(case) == 1:
            return False
        for name in {name for names in gather(case, "required") for name in names}:
            nodes = tuple(each[name] for each in gather(case, "properties") if name in each)
            if self._is_empty(nodes, look_inside=False):
                return True
        return False

    def negation(self, node: Node) -> Node:
        """A node that every value fits which does not fit `node`. Only `of` can read it."""
        if node not in self._negations:
            ways = [way for keyword in node for way in self._ways_to_break(node, keyword)]
            self._negations[node] = Node(anyOf=ways)
        return self._negations[node]

    def _ways_to_break(self, node: Node, keyword: str) -> list[Node]:
        value = node[keyword]

        def against(each: Node) -> Node:
            return Node({"not": each})

        def of_type(name: str, **keywords: Any) -> Node:
            return Node(type=[name], **keywords)

        if keyword in _OPPOSITES:
            kind, opposite, step = _OPPOSITES[keyword]
            return [] if step and value + step < 0 else [of_type(kind, **{opposite: value + step})]
        match keyword:
            case "never":
                return [Node()]
            case "type":
                return [Node(type=sorted(KINDS - _kinds(value)))]
            case "const" | "enum":
                return [Node(excluded=[value] if keyword == "const" else value)]
            case "pattern" | "format":
                return [of_type("string", unmatched=value)]
            case "required":
                return [of_type("object", properties={name: _NEVER}) for name in value]
            case "properties":
                return [
                    of_type("object", required=[name], properties={name: against(each)})
                    for name, each in value.items()
                ]
            case "items" if "prefixItems" not in node:
                return [of_type("array", contains=against(value))]
            case "not":
                return [value]
            case "allOf":
                return list(map(against, value))
            case "anyOf":
                return [Node(allOf=list(map(against, value)))]
            case "then" | "else" | "minContains" | "maxContains":
                return []  # `if` and `contains` speak for these
        self.checked.add("not")
        return [Node()]
