"""Type annotations as JSON schemas, each with a reader that holds a model's JSON to it."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections import abc
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple

from ..errors import OptionError

Json = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_SEQUENCES = {list: list, abc.Sequence: list, set: set, tuple: tuple}


class Shape(NamedTuple):
    schema: Json
    read: Callable[[Any, str], Any]
    """Takes a JSON value and what to call it. Returns the Python value or raises TypeError."""


def object_shape(
    hints: Mapping[str, Any],
    required: Collection[str],
    notes: Mapping[str, str],
    within: tuple[Any, ...],
) -> Shape:
    """An object with these fields. `within` holds the function and classes around it."""
    fields = {name: _translate(hint, within) for name, hint in hints.items()}
    properties = {
        name: {**field.schema, "description": notes[name]} if name in notes else field.schema
        for name, field in fields.items()
    }

    def read(value: Any, what: str) -> Json:
        _expect(isinstance(value, dict), what, "an object", value)
        if missing := [name for name in required if name not in value]:
            raise TypeError(f"{', '.join(missing)} is missing from {what}")
        if unknown := [name for name in value if name not in fields]:
            raise TypeError(f"{', '.join(unknown)} does not belong in {what}")
        return {name: fields[name].read(item, name) for name, item in value.items()}

    schema = {"type": "object", "properties": properties, "required": list(required)}
    return Shape(schema | {"additionalProperties": False}, read)


def _expect(holds: bool, what: str, expected: str, value: Any) -> None:
    if not holds:
        raise TypeError(f"{what} must be {expected}, not {value!r:.60}")


def _translate(hint: Any, within: tuple[Any, ...]) -> Shape:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return Shape({}, lambda value, _: value)
    if origin in (Annotated, typing.Required, typing.NotRequired):
        inner = _translate(arguments[0], within)
        note = " ".join(extra for extra in arguments[1:] if isinstance(extra, str))
        return Shape(inner.schema | {"description": note}, inner.read) if note else inner
    if origin in _SCALARS:
        return _scalar(origin)
    if origin is Literal:
        return _one_of([(choice, choice) for choice in arguments])
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _one_of([(member.value, member) for member in hint])
    if origin in (typing.Union, types.UnionType):
        return _union([_translate(argument, within) for argument in arguments])
    if origin in _SEQUENCES and (origin is not tuple or arguments[1:] == (...,)):
        return _array(_translate(arguments[0] if arguments else Any, within), _SEQUENCES[origin])
    if origin in (dict, abc.Mapping) and arguments[:1] in ((), (str,)):
        return _mapping(_translate(arguments[1] if arguments else Any, within))
    if (dataclasses.is_dataclass(hint) or typing.is_typeddict(hint)) and hint not in within:
        return _structure(hint, within)
    raise OptionError(
        f"{within[0].__name__} cannot be a tool: {hint!r} has no JSON form. Use str, int, float, "
        "bool, Literal, Enum, list, dict, a union, or a dataclass or TypedDict that does not "
        "contain itself."
    )


def _scalar(kind: type) -> Shape:
    def read(value: Any, what: str) -> Any:
        if kind is float and type(value) is int:
            return float(value)
        if kind is int and type(value) is float and value.is_integer():
            return int(value)
        _expect(type(value) is kind, what, f"of type {_SCALARS[kind]}", value)
        return value

    return Shape({"type": _SCALARS[kind]}, read)


def _one_of(choices: list[tuple[Any, Any]]) -> Shape:
    spellings = [spelling for spelling, _ in choices]

    def read(value: Any, what: str) -> Any:
        _expect(value in spellings, what, f"one of {spellings}", value)
        return choices[spellings.index(value)][1]

    schema: Json = {"enum": spellings}
    if all(isinstance(spelling, str) for spelling in spellings):
        schema["type"] = "string"
    return Shape(schema, read)


def _union(members: list[Shape]) -> Shape:
    schema = {"anyOf": [member.schema for member in members]}

    def read(value: Any, what: str) -> Any:
        for member in members:
            with suppress(TypeError):
                return member.read(value, what)
        raise TypeError(f"{what} must match {schema}, not {value!r:.60}")

    return Shape(schema, read)


def _array(item: Shape, collect: Callable[[Any], Any]) -> Shape:
    def read(value: Any, what: str) -> Any:
        _expect(isinstance(value, list), what, "an array", value)
        return collect(item.read(each, f"each of {what}") for each in value)

    return Shape({"type": "array", "items": item.schema}, read)


def _mapping(item: Shape) -> Shape:
    def read(value: Any, what: str) -> Json:
        _expect(isinstance(value, dict), what, "an object", value)
        return {key: item.read(each, key) for key, each in value.items()}

    return Shape({"type": "object", "additionalProperties": item.schema or True}, read)


def _structure(kind: Any, within: tuple[Any, ...]) -> Shape:
    try:
        hints = typing.get_type_hints(kind, include_extras=True)
    except NameError as error:
        raise OptionError(f"The fields of {kind.__name__} cannot be read: {error}.") from error
    if typing.is_typeddict(kind):
        required = [name for name in hints if name in kind.__required_keys__]
    else:
        fields = [field for field in dataclasses.fields(kind) if field.init]
        hints = {field.name: hints[field.name] for field in fields}
        unset: Any = dataclasses.MISSING
        required = [each.name for each in fields if each.default is each.default_factory is unset]
    shape = object_shape(hints, required, {}, (*within, kind))
    return Shape(shape.schema, lambda value, what: kind(**shape.read(value, what)))
