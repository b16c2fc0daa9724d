"""What a reply must fit, and the shape that a request's options ask for."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from ..environment import here
from ..errors import OptionError
from .automata import intersect
from .fault import Fault
from .grammar import Builder, Grammar
from .limits import Budget
from .patterns import Pattern


@dataclass(frozen=True)
class Shape:
    grammar: Grammar
    """It allows every text that fits, apart from other spellings of the same JSON value."""
    checked: frozenset[str]
    """The keywords that a text may break although it follows the grammar."""
    fault: Callable[[str], Fault | None]


async def shape_of(options: Mapping[str, Any]) -> Shape | None:
    """`options` are already checked. Raises `OptionError` for a shape that cannot be used."""
    if "regex" in options:
        return of_pattern(options["regex"])
    if "choices" in options:
        return of_choices(options["choices"])
    if wanted := options.get("response_format"):
        await here().require("jsonschema")
        return of_schema(json.dumps(wanted.get("json_schema", {}).get("schema", _ANY_OBJECT)))
    return None


_ANY_OBJECT = {"type": "object"}


@lru_cache(maxsize=16)
def of_schema(text: str) -> Shape:
    from .blame import json_fault
    from .compiler import compile_schema
    from .schema import Schema
    from .validation import Validator

    budget = Budget()
    schema = Schema(text, budget)
    validator = Validator(schema)
    grammar, checked = compile_schema(schema, validator, budget)
    if not grammar.root:
        raise OptionError("No value can fit this schema. Look for keywords that contradict.")
    return Shape(grammar, frozenset(checked), partial(json_fault, validator=validator))


@lru_cache(maxsize=16)
def of_pattern(source: str) -> Shape:
    def fault(text: str) -> Fault | None:
        message = f"it does not match {source!r:.200}"
        blame = range(len(text))[::-1]
        return None if pattern.matches(text) else Fault(text, "regex", message, blame)

    budget = Budget()
    pattern, builder = Pattern(source, budget, whole=True), Builder(budget)
    grammar = builder.finish((builder.automaton(intersect([pattern.machine(budget)], budget)),))
    if not grammar.root:
        raise OptionError(f"No text can match the pattern {source!r:.80}. Correct it.")
    return Shape(grammar, frozenset(() if pattern.exact else ["regex"]), fault)


def of_choices(choices: Sequence[str]) -> Shape:
    def fault(text: str) -> Fault | None:
        listed = json.dumps(choices, ensure_ascii=False)
        return None if text in choices else Fault(text, "choices", f"it is none of {listed:.1000}")

    builder = Builder(Budget())
    return Shape(builder.finish((builder.words(choices),)), frozenset(), fault)
