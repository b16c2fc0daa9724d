"""A function's signature and docstring as a tool's definition."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser

from ..errors import OptionError
from ..formats.schema import Json, Shape, record


def describe(function: Callable[..., Any]) -> tuple[Json, Shape]:
    """The definition, and the shape that reads a call's arguments."""
    name, docstring = function.__name__, docstring_parser.parse(inspect.getdoc(function) or "")
    try:
        hints = typing.get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
    except (NameError, TypeError, ValueError) as error:
        raise OptionError(f"The signature of {name} cannot be read: {error}.") from error
    for parameter in parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise OptionError(f"A tool is called by keyword, so {name} cannot take {parameter}.")
        if parameter.name not in hints:
            raise OptionError(f"Give {name}'s parameter a type, as in `{parameter.name}: str`.")
    for note in docstring.params:
        if note.arg_name in parameters and note.description:
            hints[note.arg_name] = Annotated[hints[note.arg_name], _one_line(note.description)]
    required = [key for key, each in parameters.items() if each.default is each.empty]
    try:
        shape = Shape(record(name, {key: hints[key] for key in parameters}, required))
        if "$defs" in shape.schema:
            raise TypeError("it has no end")
    except TypeError as error:
        raise OptionError(
            f"{name} cannot be a tool: a parameter has no JSON form ({error}). Use str, int, "
            "float, bool, Literal, Enum, list, dict, a union, or a dataclass, TypedDict or "
            "Pydantic model that does not contain itself."
        ) from error
    description = _one_line(docstring.description or "")
    schema = shape.schema | {"required": required}
    return {"function": {"name": name, "description": description, "parameters": schema}}, shape


def _one_line(text: str) -> str:
    return " ".join(text.split())
