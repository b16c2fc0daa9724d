"""Conversations from llama.cpp's web UI."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ...conversation import Attachment, Conversation, Message
from ...conversation.message import Json, split_parts
from ...errors import FormatError
from ...formats import nesting
from ..records import as_object, field, seconds
from .draft import Draft
from .linear import openai

_TIMINGS = ("prompt_n", "prompt_ms", "cache_n", "predicted_n", "predicted_ms")


def read(session: Json, entries: list[Json], draft: Draft) -> Conversation:
    previous = None
    for number, entry in enumerate(entries, 1):
        with draft.reading(number):
            parent = as_object(entry).get("parent", previous)
            node = previous = str(entry.get("id", f"m{number}"))
            draft.link(node, None if parent is None else str(parent))
            if entry.get("type") != "root":
                message = _message(entry, node, partial(draft.report, f"message {number}"))
                if not message.empty:
                    draft.messages[node] = message
    chat = draft.finish(
        source_id=session.get("id") and ["llama.cpp", session["id"]],
        title=field(session, "name", str, ""),
        leaf=str(session.get("currNode")),
    )
    chat.pinned = session.get("pinned") is True
    return chat


def _message(entry: Json, node: str, report: Callable[[str], None]) -> Message:
    calls = entry.get("toolCalls") or []
    try:
        calls = nesting.loads(calls) if isinstance(calls, str) else calls
    except ValueError:
        raise FormatError('"toolCalls" is not valid JSON') from None
    as_openai = {
        "role": entry.get("role"),
        "content": entry.get("content") or "",
        "reasoning_content": entry.get("reasoningContent") or entry.get("thinking"),
        "tool_calls": calls,
        "tool_call_id": entry.get("toolCallId"),
    }
    message = openai(as_openai, f"call_{node}", report)
    timings = field(entry, "timings", dict, {})
    meta = {
        "model": field(entry, "model", str, ""),
        "timings": {k: timings[k] for k in _TIMINGS if isinstance(timings.get(k), int | float)},
    }
    return replace(
        message,
        created=seconds(entry.get("timestamp"), per_second=1000) or 0.0,
        attachments=(*_attachments(field(entry, "extra", list, []), report), *message.attachments),
        meta={key: value for key, value in meta.items() if value},
    )


def _attachments(extras: list[Json], report: Callable[[str], None]) -> Iterator[Attachment]:
    for extra in extras:
        name = field(extra, "name", str, "")
        match extra:
            case {"content": str()}:
                yield Attachment(kind="text", name=name, data=field(extra, "content", str))
            case {"base64Url": str(url)} if url.startswith("data:image/") and ";base64," in url:
                yield replace(split_parts([{"image_url": url}])[1][0], name=name)
            case {"base64Data": str(data), "mimeType": str(kind)} if kind.startswith("audio/"):
                yield Attachment(kind="audio", name=name, media_type=kind, data=data)
            case _:
                report(f"the attachment {name[:60]!r} is of an unknown kind, and was left out")
