"""Reads a JSON schema of any draft into one form: draft 2020-12, with references as links."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import attrs
from jsonschema_specifications import REGISTRY
from referencing.exceptions import Unresolvable
from referencing.jsonschema import (
    DRAFT201909,
    DRAFT202012,
    lookup_recursive_ref,
    specification_with,
)

from ..errors import OptionError
from .formats import FORMATS
from .limits import DEPTH, Budget
from .patterns import Pattern

TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_ONE = """items contains additionalProperties propertyNames unevaluatedItems unevaluatedProperties
not if then else"""
_COUNTS = """minLength maxLength minItems maxItems minContains maxContains minProperties
maxProperties"""
_KINDS = {
    **dict.fromkeys(_ONE.split(), "a schema"),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), "a list of schemas"),
    **dict.fromkeys(("properties", "patternProperties", "dependentSchemas"), "named schemas"),
    **dict.fromkeys(_COUNTS.split(), "a count"),
    **dict.fromkeys((*BOUNDS, *BOUNDS.values()), "a number"),
    **dict.fromkeys(("pattern", "format", "$ref", "$dynamicRef", "$recursiveRef"), "text"),
    "multipleOf": "a number above 0",
    "required": "a list of names",
    "dependentRequired": "named lists of names",
    "uniqueItems": "true or false",
    "enum": "a list",
}
_MOST_APPLIED = 10_000


class Node(dict[str, Any]):
    """A schema whose subschemas are nodes, perhaps in a circle.

    `pattern` and `format` hold a `Pattern`, `type` is a list, and `never` stands for `false`.
    """

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __repr__(self) -> str:
        return "a subschema"


class Schema:
    def __init__(self, text: str, budget: Budget) -> None:
        document = json.loads(text)
        self.patterns: dict[str, Pattern] = {}
        """By their sources in Python's syntax, which are the keys of `patternProperties`."""
        self._budget = budget
        self._nodes: dict[Any, Node] = {}
        self._unread: list[tuple[Node, Mapping[str, Any], Any]] = []
        draft: Any = specification_with(str(document.get("$schema")), default=DRAFT202012)
        self._refs_stand_alone = draft not in (DRAFT202012, DRAFT201909)
        self._draft = attrs.evolve(draft, id_of=partial(_id_of, draft))
        # This registry holds the drafts' own schemas, and has no way to fetch another.
        resource = self._draft.create_resource(document)
        try:
            self.root = self._node(document, REGISTRY.resolver_with_root(resource), "")
            while self._unread:
                self._read(*self._unread.pop())
        except (AttributeError, TypeError, ValueError) as error:
            if isinstance(error, OptionError):
                raise
            raise OptionError(f"The schema has a malformed $id or $ref ({error}).") from None
        self.nodes = list(self._nodes.values())
        self._check_cost()

    def _node(self, given: Any, resolver: Any, keyword: str, *, entered: bool = False) -> Node:
        self._budget.spend()
        if isinstance(given, bool):
            return Node() if given else Node(never=keyword)
        if not isinstance(given, Mapping):
            raise OptionError(f"The schema's {keyword} holds {given!r:.60}, which is no schema.")
        if keyword and not entered:
            resolver = resolver.in_subresource(self._draft.create_resource(given))
        # What a $dynamicRef means depends on the way by which it was reached.
        scope = tuple(dict.fromkeys(reversed([uri for uri, _ in resolver.dynamic_scope()])))
        if (key := (id(given), scope)) not in self._nodes:
            self._nodes[key] = Node()
            self._unread.append((self._nodes[key], given, resolver))
        return self._nodes[key]

    def _read(self, node: Node, given: Mapping[str, Any], resolver: Any) -> None:
        if "$ref" in given and self._refs_stand_alone:
            given = {"$ref": given["$ref"]}  # the older drafts ignore its neighbours
        links = []
        for keyword, value in _modern(given).items():
            kind = _KINDS.get(keyword)
            if keyword == "type":
                node[keyword] = _types(value)
            elif keyword == "const":
                node[keyword] = value
            elif kind is None:
                continue
            elif not _is(value, kind):
                warnings.warn(
                    f"The schema's {keyword} is {value!r:.60}, not {kind}, so it has no effect.",
                    stacklevel=1,
                )
            elif keyword.startswith("$"):
                links.append(self._follow(keyword, value, resolver))
            elif kind == "a schema":
                node[keyword] = self._node(value, resolver, keyword)
            elif kind == "a list of schemas":
                node[keyword] = [self._node(each, resolver, keyword) for each in value]
            elif kind == "named schemas":
                name = (lambda k: self._pattern(k).python) if "pattern" in keyword else str
                node[keyword] = {
                    name(k): self._node(v, resolver, keyword) for k, v in value.items()
                }
            elif keyword == "pattern":
                node[keyword] = self._pattern(value)
            elif keyword != "format":
                node[keyword] = int(value) if kind == "a count" else value
            elif value in FORMATS:
                node[keyword] = self._pattern(FORMATS[value])
        if links:
            node["allOf"] = links + node.get("allOf", [])

    def _pattern(self, source: str) -> Pattern:
        if source not in self.patterns:
            pattern = Pattern(source, self._budget)
            self.patterns[source] = self.patterns[pattern.python] = pattern
        return self.patterns[source]

    def _follow(self, keyword: str, reference: str, resolver: Any) -> Node:
        try:
            is_recursive = keyword == "$recursiveRef"
            found = lookup_recursive_ref(resolver) if is_recursive else resolver.lookup(reference)
        except Unresolvable:
            raise OptionError(
                f"The schema's {keyword} {reference!r:.100} is not in the schema, and llamatab "
                "never fetches one. Copy what it names into $defs."
            ) from None
        return self._node(found.contents, found.resolver, keyword, entered=True)

    def _check_cost(self) -> None:
        """Refuse what the validator would need too long for, whatever the reply."""
        costs: dict[Node, int] = {}

        def cost(node: Node, depth: int) -> int:
            if depth > DEPTH:
                raise OptionError(
                    "The schema refers to itself without going into a property or an item, or "
                    f"through more than the limit of {DEPTH} references in a row."
                )
            if node not in costs:
                costs[node] = 1 + sum(cost(each, depth + 1) for each in applied_in_place(node))
            return costs[node]

        nodes = self.nodes
        if max(cost(node, 0) for node in nodes) > _MOST_APPLIED:
            raise OptionError(
                "The schema would take too long to check: it applies more than the limit of "
                f"{_MOST_APPLIED:,} subschemas to one value. Use fewer of allOf, anyOf and oneOf."
            )
        keys = (key for node in nodes for key in node.get("patternProperties", ()))
        slow = next((key for key in keys if not self.patterns[key].is_quick), None)
        if slow and any("unevaluatedProperties" in node for node in nodes):
            raise OptionError(
                f"Beside unevaluatedProperties, the pattern {slow!r:.80} could take too long to "
                "check. Use additionalProperties, or a pattern without nested repeats."
            )


def _id_of(draft: Any, part: Any) -> str | None:
    """Schemas mix drafts, so a part may be a list of items, or have an id such as "#/a"."""
    is_named = isinstance(part, Mapping) and isinstance(part.get("$id", part.get("id")), str)
    name: str | None = draft.id_of(part) if is_named else None
    return None if not name or name.startswith("#") else name


def applied_in_place(node: Node) -> Iterator[Node]:
    for keyword in ("allOf", "anyOf", "oneOf"):
        yield from node.get(keyword, ())
    yield from (node[keyword] for keyword in ("not", "if", "then", "else") if keyword in node)
    yield from node.get("dependentSchemas", {}).values()


def _modern(given: Mapping[str, Any]) -> dict[str, Any]:
    """Respell what the older drafts say differently."""
    schema = {keyword: value for keyword, value in given.items() if value is not None}
    if "const" in given:
        schema["const"] = given["const"]
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema["additionalItems"]
    for bound, exclusive in BOUNDS.items():
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("dependencies"), Mapping):
        for name, needs in schema["dependencies"].items():
            keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
            schema[keyword] = {**schema.get(keyword, {}), name: needs}
    return schema


def _types(value: Any) -> list[str]:
    names = value if isinstance(value, list) else [value]
    for name in names:
        if name not in TYPES:
            raise OptionError(f"The schema has the type {name!r:.60}. Use {', '.join(TYPES)}.")
    return names


def _is(value: Any, kind: str) -> bool:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    match kind:
        case "a schema":
            return isinstance(value, Mapping | bool)
        case "named schemas":
            return isinstance(value, Mapping)
        case "a count":
            return is_number and value >= 0 and value == int(value)
        case "a number" | "a number above 0":
            return is_number and (kind == "a number" or value > 0)
        case "text":
            return isinstance(value, str)
        case "true or false":
            return isinstance(value, bool)
        case "a list of names":
            return isinstance(value, list) and all(isinstance(name, str) for name in value)
        case "named lists of names":
            lists = value.values() if isinstance(value, Mapping) else [None]
            return all(_is(each, "a list of names") for each in lists)
    return isinstance(value, list)
