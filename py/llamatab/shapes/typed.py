"""A reply as a value of a Python type."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from ..environment import here
from ..errors import OptionError
from ..options.check import SHAPING
from .fault import Fault
from .rules import ASKED_TRIES

_SET_BY_PARSE = {*SHAPING, "json_schema", "stream", "n", "tools"}


async def parse(
    chat: Callable[..., Awaitable[Any]],
    messages: Sequence[Mapping[str, Any]],
    hint: Any,
    options: Mapping[str, Any],
) -> Any:
    if given := sorted(name for name in _SET_BY_PARSE if options.get(name) is not None):
        raise OptionError(f"parse gives one value of its type. Leave out {', '.join(given)}.")
    await here().require("pydantic")
    from ..formats import schema

    try:
        if isinstance(hint, str | Mapping):
            raise TypeError("it is no type")
        typed = schema.Shape(hint)
    except TypeError as error:
        raise OptionError(
            f"parse cannot make {hint!r:.60} from JSON: {error}. Give a Pydantic model, a "
            "dataclass or a TypedDict."
        ) from None
    asked = {**options, "json_schema": _closed(typed.schema)}
    for _ in range(ASKED_TRIES):
        choice = (await chat(messages, **asked))["choices"][0]
        text = choice["message"]["content"] or ""
        if choice["finish_reason"] != "stop":
            cause = f"it ended early ({choice['finish_reason']}), so give it more room"
            raise Fault(text, "max_tokens", cause).error()
        if messages[-1]["role"] == "assistant":
            *messages, begun = messages
            text = f"{begun.get('content') or ''}{text}"
        try:
            return typed.read(text)
        except ValueError as error:  # from the type's own validators, which no schema expresses
            fault = Fault(text, "validator", str(error))
            messages = [*messages, *fault.as_messages()]
    raise fault.error()


def _closed(node: Any) -> Any:
    """Pydantic drops keys that a model does not declare, so writing them would be a waste."""
    if isinstance(node, list):
        return list(map(_closed, node))
    if not isinstance(node, dict):
        return node
    is_model = node.get("type") == "object" and "properties" in node
    closed = {key: _closed(value) for key, value in node.items()}
    return {"additionalProperties": False, **closed} if is_model else closed
