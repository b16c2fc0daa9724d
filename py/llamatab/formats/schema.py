"""A type as a JSON schema, and JSON as a value of that type. Pydantic must be loaded first."""

import dataclasses
import json
import types
import typing
from collections.abc import Collection, Mapping
from typing import Annotated, Any, NotRequired, Required

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema

from . import nesting

Json = dict[str, Any]


class Shape:
    def __init__(self, hint: Any) -> None:
        """Raises `TypeError` for a type that has no JSON form."""
        try:
            self._adapter = pydantic.TypeAdapter[Any](_adapted(hint, ()))
            schema = self._adapter.json_schema(schema_generator=_Untitled)
        except (pydantic.PydanticUserError, NameError) as error:
            raise TypeError(str(error).partition(". ")[0].partition("\n")[0]) from error
        definitions, kept = schema.pop("$defs", {}), set[str]()
        schema = _inlined(schema, definitions, kept)
        self.schema: Json = schema | {"$defs": definitions} if kept else schema
        """Written out in full, since a chat template shows it to the model as it is. Only a type
        that contains itself keeps `$defs`."""

    def read(self, text: str) -> Any:
        """Raises `ValueError`, which says in one line what does not fit."""
        source = json.dumps(nesting.loads(text))
        try:
            try:
                return self._adapter.validate_json(source, strict=True)
            except pydantic.ValidationError:  # To JSON Schema, 2.0 is an integer.
                source = json.dumps(json.loads(source, parse_float=_whole_if_possible))
                return self._adapter.validate_json(source, strict=True)
        except pydantic.ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc'])) or 'the value'}: {fault['msg']}"
                for fault in error.errors()[:5]
            )
            raise ValueError("; ".join(faults)) from None


def record(name: str, hints: Mapping[str, Any], required: Collection[str]) -> Any:
    """The type of an object that has these fields and no others."""
    fields = {key: (Required if key in required else NotRequired)[hints[key]] for key in hints}
    make: Any = typing_extensions.TypedDict
    return pydantic.with_config(pydantic.ConfigDict(extra="forbid"))(make(name, fields))


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _adapted(hint: Any, within: tuple[Any, ...]) -> Any:
    """Pydantic ignores the text in `Annotated[T, "text"]`, lets a dataclass have unknown keys, and
    refuses `typing.TypedDict` before Python 3.12."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is bytes:
        raise TypeError("JSON has no bytes")
    if origin is Annotated:
        notes = (pydantic.Field(description=n) if isinstance(n, str) else n for n in arguments[1:])
        return Annotated[_adapted(arguments[0], within), *notes]
    if origin in (Required, NotRequired):
        return _adapted(arguments[0], within)
    if origin is not None and origin is not typing.Literal and arguments:
        origin = typing.Union if origin is types.UnionType else origin
        return origin[tuple(_adapted(argument, within) for argument in arguments)]
    is_dict = typing_extensions.is_typeddict(hint)
    is_plain_class = dataclasses.is_dataclass(hint) and not hasattr(hint, "__pydantic_fields__")
    if hint in within or not (is_dict or is_plain_class):
        return hint
    hints = typing.get_type_hints(hint, include_extras=True)
    fields = {name: _adapted(each, (*within, hint)) for name, each in hints.items()}
    if is_dict:
        return record(hint.__name__, fields, hint.__required_keys__)
    given = [field for field in dataclasses.fields(hint) if field.init]
    unset: Any = dataclasses.MISSING
    required = [field.name for field in given if field.default is field.default_factory is unset]
    as_dict = record(hint.__name__, {field.name: fields[field.name] for field in given}, required)
    return Annotated[as_dict, pydantic.AfterValidator(lambda values: hint(**values))]


def _inlined(node: Any, definitions: Json, kept: set[str], within: tuple[str, ...] = ()) -> Any:
    if isinstance(node, list):
        return [_inlined(item, definitions, kept, within) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("$ref"), str):
        name = node["$ref"].rpartition("/")[2]
        if name in within:
            kept.add(name)
            return node
        node, within = definitions[name] | node, (*within, name)
        del node["$ref"]
    return {
        key: _inlined(value, definitions, kept, within)
        for key, value in node.items()
        if not (key == "title" and isinstance(value, str))
    }


def _whole_if_possible(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number
