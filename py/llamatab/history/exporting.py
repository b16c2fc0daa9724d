"""Writing conversations out: losslessly, as Markdown, or as OpenAI JSON Lines."""

from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..conversation import Conversation, Message
from ..errors import FormatError, OptionError
from . import records
from .storage import History

SECRET_KIND = "secret"
# By kind of record, the setting in which a chat lists the keys that it uses.
_LISTED_IN = {"processor": "processors", "tool": "tools"}


def _native_item(kind: str, fields: dict[str, Any]) -> str:
    return records.dumps({"format": "llamatab", "version": records.VERSION, "type": kind, **fields})


def _without_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_keys(item) for key, item in value.items() if key != "api_key"}
    if isinstance(value, list):
        return [_without_keys(item) for item in value]
    return value


def _native(chat: Conversation) -> str:
    messages = [records.write_message(message) for message in chat]
    return _native_item(
        "conversation", {**_without_keys(records.write_header(chat)), "messages": messages}
    )


def _openai(chat: Conversation) -> str:
    return records.dumps({"messages": chat.messages})


def _markdown(chat: Conversation) -> str:
    blocks = [f"# {' '.join(chat.title.split()) or 'Untitled'}"]
    if chat.system:
        blocks += ["## System", chat.system]
    for message in chat.path:
        blocks += _markdown_blocks(message)
    return "\n\n".join(filter(None, blocks))


def _markdown_blocks(message: Message) -> list[str]:
    model = message.meta.get("model")
    blocks = [f"## {message.role.title()}" + (f" ({model})" if model else "")]
    blocks.append("\n".join(f"> {line}" for line in message.reasoning.strip().splitlines()))
    for file in message.attachments:
        blocks.append(f"Attached: {file.name or file.kind}")
        if file.kind == "text":
            blocks.append(_fenced(file.data))
        elif file.kind == "image":
            blocks.append(f"![]({file.data_url})")
    if message.role == "tool":
        blocks.append(_fenced(message.text))
    else:
        # A reply that was cut off inside a code block must not swallow the rest of the file.
        fences = sum(line.lstrip().startswith("```") for line in message.text.splitlines())
        blocks.append(message.text + "\n```" * (fences % 2))
    for call in message.tool_calls:
        blocks += [f"Calls {call['function']['name']}:", _fenced(call["function"]["arguments"])]
    return blocks


def _fenced(text: str) -> str:
    fence = "```"
    while fence in text:
        fence *= 2
    return f"{fence}\n{text.rstrip()}\n{fence}"


@dataclass(frozen=True)
class Format:
    suffix: str
    media_type: str
    write: Callable[[Conversation], str]
    opening: str = ""
    between: str = "\n"
    closing: str = "\n"


FORMATS = {
    "llamatab": Format(".llamatab.json", "application/json", _native, "[\n", ",\n", "\n]\n"),
    "markdown": Format(".md", "text/markdown", _markdown, between="\n\n---\n\n"),
    "openai": Format(".jsonl", "application/jsonl", _openai),
}


def write_export(chats: Conversation | Iterable[Conversation], format: str = "llamatab") -> bytes:
    """Only "llamatab" keeps every branch and setting. The others hold the selected branch."""
    style = _format(format)
    items = map(style.write, [chats] if isinstance(chats, Conversation) else chats)
    return _encode(style.opening + style.between.join(items) + style.closing)


async def export(
    history: History,
    format: str = "llamatab",
    *,
    chat_id: str | None = None,
    on_skip: Callable[[str], object] | None = None,
) -> AsyncIterator[bytes]:
    """A whole history or one chat of it, in pieces.

    "llamatab" adds the records, but for secrets; to one chat, only the code that its settings
    name. A chat that cannot be read is an error, unless `on_skip` is there to hear of it.
    """
    style = _format(format)

    async def everything() -> AsyncIterator[str]:
        for summary in await history.summaries():
            chat = Conversation(id=summary.id)
            try:
                if await history.refresh(chat):  # Another tab may have deleted it since.
                    yield style.write(chat)
            except FormatError as error:
                if on_skip is None:
                    raise
                on_skip(f"{summary.title!r}: {error}")
        for record in await shareable():
            yield _native_item("record", record)

    async def one(chat_id: str) -> AsyncIterator[str]:
        chat = await history.load(chat_id)
        yield style.write(chat)
        for record in await shareable():
            if _uses(chat, record["kind"], record["key"]):
                yield _native_item("record", record)

    async def shareable() -> list[dict[str, Any]]:
        stored = await history.records(on_skip=on_skip) if format == "llamatab" else {}
        stored.pop(SECRET_KIND, None)
        return [
            {"kind": kind, "key": key, "value": _without_keys(value)}
            for kind, values in stored.items()
            for key, value in values.items()
        ]

    yield _encode(style.opening)
    separator = ""
    async for item in everything() if chat_id is None else one(chat_id):
        yield _encode(separator + item)
        separator = style.between
    yield _encode(style.closing)


def _uses(chat: Conversation, kind: str, key: str) -> bool:
    listed = chat.settings.get(_LISTED_IN[kind]) if kind in _LISTED_IN else None
    return isinstance(listed, list) and key in listed


def _format(name: str) -> Format:
    if name not in FORMATS:
        raise OptionError(f"There is no export format {name!r}. Use one of {', '.join(FORMATS)}.")
    return FORMATS[name]


def _encode(text: str) -> bytes:
    # Half of a surrogate pair becomes its JSON escape.
    return text.encode(errors="backslashreplace")
