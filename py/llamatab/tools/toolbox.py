"""Describing functions to a model, and running the calls that it makes."""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Unpack

from ..conversation.prompt import readable_call
from ..environment import here
from ..errors import LlamatabError, OptionError
from ..formats.unicode import whole_characters
from ..options import check_request

if TYPE_CHECKING:
    from ..formats.schema import Shape
    from ..model import Model
    from ..types import RequestOptions

Json = dict[str, Any]

_PACKAGES = ("pydantic", "docstring-parser")


async def prepare() -> None:
    """Load the packages that a `Toolbox` needs. Otherwise the first one blocks while they load."""
    await here().require(*_PACKAGES)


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
        here().require_now(*_PACKAGES)
        from .describe import describe

        self._tools: dict[str, tuple[Callable[..., Any], Shape]] = {}
        definitions = []
        for function in functions:
            if not inspect.isroutine(function):
                raise OptionError(f"A tool must be a function or a method, not {function!r:.60}.")
            definition, shape = describe(function)
            self._tools[function.__name__] = function, shape
            definitions.append(definition)
        self.definitions: list[Json] = check_request({"tools": definitions}).get("tools", [])
        """What to pass as `tools`."""

    @classmethod
    def from_source(cls, source: str, filename: str = "<tools>") -> Toolbox:
        """Run `source` and take the functions it defines, but for those named _like_this."""
        scope: Json = {"__name__": __name__}
        try:
            exec(compile(source, filename, "exec", dont_inherit=True), scope)
        except (Exception, SystemExit) as error:
            raise OptionError(f"The tools' code failed: {_in_words(error)}") from error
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
            content = f"Error: {_in_words(error)}"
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
        result = function(**parameters.read(arguments or "{}"))
        return await result if inspect.isawaitable(result) else result


def _as_text(result: Any) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(result, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return value.value if isinstance(value, Enum) else str(value)


def _in_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
