"""The one prompt builder: from any branch of a chat to messages that a strict template accepts."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from ..formats.unicode import whole_characters
from .message import Attachment, Json, Message, as_parts

# Strict templates and servers want a reply between a tool's result and the next question.
_NO_REPLY = "(Stopped.)"


def build_prompt(
    system: str, path: Sequence[Message], *, reader: str = "", unreadable: Collection[str] = ()
) -> list[Json]:
    """`reader` is the model's name, and `unreadable` the kinds of attachment that it cannot take.

    Roles alternate, each tool call has its result and each result its call, and all text is valid.
    """
    merged: list[Json] = [{"role": "system", "content": system}] if system else []
    for message in _paired(path):
        if message.role == "assistant" and not (message.text or message.tool_calls):
            is_resumed_thought = message.reasoning and message.id == path[-1].id
            if not is_resumed_thought:
                continue
        entry = _for_reader(message, reader, unreadable).to_openai()
        previous = merged[-1]["role"] if merged else None
        if previous == entry["role"] != "tool":
            entry["content"] = _join(merged.pop()["content"], entry["content"])
        elif previous == "tool" and entry["role"] == "user":
            merged.append({"role": "assistant", "content": _NO_REPLY})
        merged.append(entry)
    return [whole_characters(entry) for entry in merged]


def _paired(path: Sequence[Message]) -> Iterator[Message]:
    """Leave out the calls that have no result, and turn a result without a call into plain text."""
    index = 0
    while index < len(path):
        message = path[index]
        index += message.role != "tool"
        results = list(takewhile(lambda m: m.role == "tool", path[index:]))
        index += len(results)
        calls: list[Json] = []
        answers = []
        for number, call in enumerate(message.tool_calls if message.role == "assistant" else ()):
            matching = (r for r in results if (r.tool_call_id or call["id"]) == call["id"])
            if result := next(matching, None):
                results.remove(result)
                unique = call["id"] and all(call["id"] != other["id"] for other in calls)
                call_id = call["id"] if unique else f"call{number:05}"
                calls.append(readable_call(call) | {"id": call_id})
                answers.append(replace(result, tool_call_id=call_id, tool_calls=()))
        if message.role != "tool":
            yield replace(message, tool_calls=tuple(calls)) if message.tool_calls else message
        yield from answers
        yield from (Message(role="user", text=f"Tool result:\n{result.text}") for result in results)


def readable_call(call: Json) -> Json:
    """Templates parse the arguments. Those of a call that was cut off become an empty object."""
    from ..formats import nesting

    arguments = call["function"].get("arguments")
    try:
        value = nesting.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        value = None
    mended = whole_characters(value) if isinstance(value, dict) else {}
    if mended != value or not isinstance(arguments, str) or json.loads(arguments) != value:
        arguments = json.dumps(mended, ensure_ascii=False)
    return call | {"function": call["function"] | {"arguments": arguments}}


def _for_reader(message: Message, reader: str, unreadable: Collection[str]) -> Message:
    if any(file.kind in unreadable for file in message.attachments):
        files = (_stand_in(f) if f.kind in unreadable else f for f in message.attachments)
        message = replace(message, attachments=tuple(files))
    if message.tool_calls and message.meta.get("model", reader) != reader:
        # A server's own addition to a call, such as Gemini's signature, goes back only to it.
        calls = ({k: v for k, v in c.items() if k != "extra_content"} for c in message.tool_calls)
        message = replace(message, tool_calls=tuple(calls))
    return message


def _stand_in(file: Attachment) -> Attachment:
    note = f"(This model cannot read {file.kind} files.)"
    return Attachment(kind="text", name=file.name or file.kind, data=note, offset=file.offset)


def _join(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return "\n\n".join(filter(None, [first, second]))
    return as_parts(first) + as_parts(second)
