"""Says how a JSON text breaks its schema, and which part of the text is to blame."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from ..formats import nesting
from .fault import Fault
from .validation import Validator

_SEPARATORS = re.compile(r"[\s,:]*")
_LONGEST_MESSAGE = 300


def json_fault(text: str, validator: Validator) -> Fault | None:
    try:
        nesting.loads(text)
        value = json.loads(text, parse_constant=_refuse)
    except ValueError as error:
        return Fault(text, "json", f"it is not JSON ({error})")
    try:
        found = validator.first_error(value)
    except RecursionError:
        return Fault(text, "json", "it is nested too deeply to check")
    except OverflowError:
        return Fault(text, "multipleOf", "a number is too large to divide")
    if found is None:
        return None
    message = found.message
    if len(message) > _LONGEST_MESSAGE:  # it begins with the value, and ends with the rule
        message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 2 :]}"
    keyword, path = str(found.validator), list(found.absolute_path)
    if keyword == "uniqueItems":
        path += _first_repeat(found.instance)
    return Fault(text, keyword, f"at {found.json_path}, {message}", _blame(text, path))


def _refuse(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")


def _first_repeat(items: Any) -> list[int]:
    return [index for index, item in enumerate(items) if item in items[:index]][:1]


def _members(text: str, start: int) -> Iterator[tuple[Any, int, int]]:
    """For the array or object at `start`: each key or index, its place, and that of its value."""
    at, index = _skip(text, start + 1), 0
    while text[at] not in "]}":
        key, value_at = nesting.decode(text, at) if text[start] == "{" else (index, at)
        value_at = _skip(text, value_at)
        yield key, at, value_at
        at, index = _skip(text, nesting.decode(text, value_at)[1]), index + 1


def _skip(text: str, at: int) -> int:
    return next(_SEPARATORS.finditer(text, at)).end()


def _blame(text: str, path: Sequence[Any]) -> Sequence[int]:
    """A number is best changed at its end, and anything else where it, or its last part, begins."""
    start = _skip(text, 0)
    for step in path:
        start = {key: at for key, _, at in _members(text, start)}[step]
    end = nesting.decode(text, start)[1]
    if text[start] in "-0123456789":
        return range(end)[::-1]
    if text[start] in "[{":
        start = max((at for _, at, _ in _members(text, start)), default=start)
    first = start + (text[start] in '"[{')
    return [first, *range(first)[::-1], *range(first + 1, end)]
