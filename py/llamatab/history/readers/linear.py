"""The formats without branches: OpenAI's and ShareGPT's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...conversation import Conversation, Message
from ...conversation.message import Json, Role, split_parts
from ...errors import FormatError, OptionError
from ...formats import nesting
from ...formats.unicode import whole_characters
from ..records import field, tool_call
from .draft import Draft

_ROLES: dict[str, Role] = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bing", "bard", "model"], "assistant"),
    **dict.fromkeys(["tool", "function", "observation", "function_response"], "tool"),
}


def role_of(name: str) -> Role:
    role = _ROLES.get(name.strip().lower())
    if role is None:
        raise FormatError(f"its role {name[:40]!r} is not system, user, assistant or tool")
    return role


def read(record: Json, key: str, draft: Draft) -> Conversation:
    """`record[key]` lists the messages, each in either format."""
    unanswered: list[str] = []
    for number, entry in enumerate(field(record, key, list), 1):
        with draft.reading(number):
            if isinstance(entry, dict) and "from" in entry:
                message = _sharegpt(entry, f"call_{number}")
            else:
                message = openai(
                    entry, f"call_{number}", partial(draft.report, f"message {number}")
                )
            # Older formats pair a result with its call by order alone.
            if message.role != "tool":
                unanswered = [call["id"] for call in message.tool_calls]
            elif unanswered and not message.tool_call_id:
                message = replace(message, tool_call_id=unanswered.pop(0))
            draft.append(message)
    title = field(record, "title", str, "") or field(record, "topic", str, "")
    return draft.finish(title=title, system=field(record, "system", str, ""))


def openai(entry: Json, call_id: str, report: Callable[[str], None]) -> Message:
    role = role_of(field(entry, "role", str))
    calls = field(entry, "tool_calls", list, [])
    if entry.get("function_call"):
        calls = [*calls, entry["function_call"]]
    content = entry.get("content")
    if not isinstance(content, list):
        fallback = "" if calls or entry.get("reasoning_content") else None
        content = [field(entry, "content", str, field(entry, "refusal", str, "") or fallback)]
    text, attachments = split_parts(_keepable(part, report) for part in content)
    return Message(
        role=role,
        text=whole_characters(text),
        attachments=attachments,
        created=0.0,
        reasoning=field(entry, "reasoning_content", str, ""),
        tool_calls=tuple(tool_call(call, f"{call_id}_{i}") for i, call in enumerate(calls)),
        tool_call_id=field(entry, "tool_call_id", str, "") or None,
        name=field(entry, "name", str, "") or None,
    )


def _keepable(part: object, report: Callable[[str], None]) -> object:
    match part:
        case {"image_url": {"url": str(url)} | str(url)} if not url.startswith("data:"):
            return f"[Image: {url}]"  # Never fetched.
    try:
        split_parts([part])
    except OptionError:
        report("a part that is not text, an image or a sound was left out")
        return ""
    return part


def _sharegpt(entry: Json, call_id: str) -> Message:
    speaker, text = field(entry, "from", str), field(entry, "value", str)
    if speaker != "function_call":
        return Message(role=role_of(speaker), text=text, created=0.0)
    try:
        parsed = nesting.loads(text)
        listed = parsed if isinstance(parsed, list) else [parsed]
        calls = tuple(tool_call(call, f"{call_id}_{i}") for i, call in enumerate(listed))
    except (ValueError, FormatError):
        return Message(role="assistant", text=text, created=0.0)
    return Message(role="assistant", tool_calls=calls, created=0.0)
