"""Describing functions to a model, and running the calls that it makes."""

from __future__ import annotations

import inspect
import json
import re
import typing
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Unpack

from ..conversation.prompt import readable_call
from ..errors import LlamatabError, OptionError
from ..formats import nesting
from ..formats.unicode import whole_characters
from ..options import check_request
from .schema import Shape, object_shape

if TYPE_CHECKING:
    from ..model import Model
    from ..types import RequestOptions

Json = dict[str, Any]

_SECTION = re.compile(r"(?m)^(?:Args|Arguments|Parameters|Returns|Raises):?$|^:(?:param|return)")
_PARAMETER = re.compile(r"(?m)^(?::param +|[ \t]+)(\w+)(?: \(.*?\))?: +(.+)$")


class ToolLoopError(LlamatabError):
    """The model did not stop calling tools. `messages` holds what was said until then."""

    def __init__(self, rounds: int, messages: list[Json]) -> None:
        super().__init__(
            f"The model was still calling tools after max_rounds={rounds}. Raise max_rounds, "
            "or go on from this error's .messages with tool_choice='none'."
        )
        self.rounds = rounds
        self.messages = messages


class Toolbox:
    """Functions, plain or async, that a model may call.

    A function's name, docstring and annotations become the tool's name, description and schema.
    """

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._tools: dict[str, tuple[Callable[..., Any], Shape]] = {}
        definitions = []
        for function in functions:
            if not inspect.isroutine(function):
                raise OptionError(f"A tool must be a function or a method, not {function!r:.60}.")
            description, notes = _read_docstring(function)
            parameters = _parameters(function, notes)
            self._tools[function.__name__] = function, parameters
            tool = {"name": function.__name__, "description": description}
            definitions.append({"function": {**tool, "parameters": parameters.schema}})
        self.definitions: list[Json] = check_request({"tools": definitions}).get("tools", [])
        """What to pass as `tools`."""

    @classmethod
    def from_source(cls, source: str, filename: str = "<tools>") -> Toolbox:
        """Run `source` and take the functions it defines, but for those named _like_this."""
        scope: Json = {"__name__": __name__}
        try:
            exec(compile(source, filename, "exec", dont_inherit=True), scope)
        except (Exception, SystemExit) as error:
            raise OptionError(f"The tools' code failed: {_describe(error)}") from error
        return cls(
            value
            for name, value in scope.items()
            if inspect.isfunction(value)
            and inspect.unwrap(value).__globals__ is scope
            and not name.startswith("_")
        )

    @classmethod
    def merge(cls, toolboxes: Iterable[Toolbox]) -> Toolbox:
        """One toolbox with the functions of them all. No two may have the same name."""
        return cls(function for box in toolboxes for function, _ in box._tools.values())

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    async def call(self, tool_call: Mapping[str, Any]) -> Json:
        """Run one of a reply's `tool_calls` and return the message that answers it.

        A wrong call, or an exception, becomes the answer's text, so the model can try again.
        """
        name = tool_call["function"]["name"]
        try:
            content = _as_text(await self._invoke(name, tool_call["function"].get("arguments")))
        except (Exception, SystemExit) as error:
            content = f"Error: {_describe(error)}"
        content = whole_characters(content)
        return {"role": "tool", "tool_call_id": tool_call["id"], "name": name, "content": content}

    async def run(
        self,
        model: Model,
        messages: Sequence[Mapping[str, Any]],
        /,
        *,
        max_rounds: int = 8,
        **options: Unpack[RequestOptions],
    ) -> list[Json]:
        """Reply, run the calls and reply again until the model answers. Return the new messages.

        A `tool_choice` that forces a call holds for the first reply only.
        """
        if "tools" in options or options.get("n") not in (None, 1) or "stream" in options:
            raise OptionError("Toolbox.run sets tools, n and stream itself. Leave them out.")
        added: list[Json] = []

        async def reply(request: Json) -> Sequence[Json]:
            request = {**options, **request}
            answer: Any = await model.create_chat_completion([*messages, *added], **request)
            message = answer["choices"][0]["message"]
            calls: Sequence[Json] = message.get("tool_calls") or ()
            mended = {"tool_calls": [readable_call(call) for call in calls]} if calls else {}
            added.append(message | mended)
            return calls

        try:
            await self.loop(reply, on_result=added.append, max_rounds=max_rounds)
        except ToolLoopError as error:
            error.messages = added
            raise
        return added

    async def loop(
        self,
        reply: Callable[[Json], Awaitable[Sequence[Json]]],
        *,
        on_call: Callable[[Json], object] | None = None,
        on_result: Callable[[Json], object] | None = None,
        max_rounds: int = 8,
    ) -> None:
        """The loop behind `run`, for a caller who writes each reply and keeps the messages.

        `reply` is given options to lay over its own, and returns the calls to run, if any.
        `on_call` is given each call before it runs, and `on_result` the message that answers it.
        """
        request: Json = {"tools": self.definitions} if self.definitions else {}
        for _ in range(max_rounds):
            if not (calls := await reply(dict(request))):
                return
            for call in calls:
                if on_call:
                    on_call(call)
                result = await self.call(call)
                if on_result:
                    on_result(result)
            request["tool_choice"] = "auto"  # A forced call would otherwise never end.
        raise ToolLoopError(max_rounds, [])

    async def _invoke(self, name: str, arguments: str | None) -> Any:
        if name not in self._tools:
            raise LookupError(f"there is no tool {name!r}; use one of: {', '.join(self._tools)}")
        function, parameters = self._tools[name]
        result = function(**parameters.read(nesting.loads(arguments or "{}"), "the arguments"))
        return await result if inspect.isawaitable(result) else result


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and each parameter's line in a Google or Sphinx style docstring."""
    text = inspect.getdoc(function) or ""
    description = _SECTION.split(text, maxsplit=1)[0]
    return " ".join(description.split()), dict(_PARAMETER.findall(text, len(description)))


def _parameters(function: Callable[..., Any], notes: Mapping[str, str]) -> Shape:
    name = function.__name__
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
    required = [key for key, each in parameters.items() if each.default is each.empty]
    return object_shape({key: hints[key] for key in parameters}, required, notes, (function,))


def _as_text(result: Any) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(result, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return value.value if isinstance(value, Enum) else str(value)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
