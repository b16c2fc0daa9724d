"""Checks a value against a schema with jsonschema, within a bounded amount of work."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match

from .formats import FORMATS
from .limits import CHECK_STEPS, Budget
from .patterns import Pattern
from .schema import Node, Schema

Errors = Iterator[ValidationError]
_TYPES = Draft202012Validator.TYPE_CHECKER.redefine(
    "fraction", lambda _, value: isinstance(value, float) and not value.is_integer()
)
_FORMAT_NAMES = {pattern: name for name, pattern in FORMATS.items()}


class Validator:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        # jsonschema's own keywords for patterns call `re`, which can backtrack for ever.
        keywords: dict[str, Any] = {
            **Draft202012Validator.VALIDATORS,
            "pattern": _pattern,
            "format": _pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            "never": _never,
            "excluded": _excluded,
            "unmatched": _unmatched,
        }
        counted = {name: self._counted(check) for name, check in keywords.items()}
        extend: Any = validators.extend
        self._validator = extend(Draft202012Validator, counted, type_checker=_TYPES)(schema.root)

    def fits(self, value: Any, node: Node, budget: Budget) -> bool:
        self._budget = budget
        return next(self._validator.descend(value, node), None) is None

    def first_error(self, value: Any) -> ValidationError | None:
        self._budget = Budget(CHECK_STEPS, "check")
        error = next(self._validator.iter_errors(value), None)
        found: ValidationError | None = error and best_match([error])
        return found

    def _counted(self, check: Callable[..., Errors]) -> Callable[..., Errors]:
        def counted(*arguments: Any) -> Errors:
            self._budget.spend(1 + len(arguments[1]) // 16 if type(arguments[1]) is list else 1)
            return check(*arguments)

        return counted

    def _pattern_properties(self, validator: Any, nodes: Any, value: Any, _: Node) -> Errors:
        for name in value if isinstance(value, dict) else ():
            for source, node in nodes.items():
                if self._schema.patterns[source].matches(name):
                    yield from validator.descend(value[name], node, path=name)

    def _additional_properties(self, validator: Any, node: Node, value: Any, owner: Node) -> Errors:
        patterns = [self._schema.patterns[each] for each in owner.get("patternProperties", ())]
        for name in value if isinstance(value, dict) else ():
            is_named = name in owner.get("properties", ())
            if not is_named and not any(pattern.matches(name) for pattern in patterns):
                yield from validator.descend(value[name], node, path=name)


def _pattern(validator: Any, pattern: Pattern, value: Any, _: Node) -> Errors:
    if isinstance(value, str) and not pattern.matches(value):
        name = _FORMAT_NAMES.get(pattern.python)
        wanted = f"is no {name}" if name else f"does not match {pattern.python!r:.200}"
        yield ValidationError(f"{value!r} {wanted}")


def _never(validator: Any, keyword: str, value: Any, _: Node) -> Errors:
    yield ValidationError("nothing is allowed there", validator=keyword)


# These two, like the type "fraction", occur only in the negations that `cases` makes.


def _excluded(validator: Any, values: list[Any], value: Any, _: Node) -> Errors:
    yield from validator.descend(value, Node({"not": Node(enum=values)}))


def _unmatched(validator: Any, pattern: Pattern, value: Any, _: Node) -> Errors:
    if isinstance(value, str) and pattern.matches(value):
        yield ValidationError(f"{value!r} matches {pattern.python!r:.200}")
