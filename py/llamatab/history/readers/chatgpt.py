"""Conversations from ChatGPT's data export, whose shape is known only from others' descriptions."""

from dataclasses import replace

from ...conversation import Conversation, Message
from ...conversation.message import Json
from ...formats.unicode import whole_characters
from ..records import field, seconds
from .citations import with_links
from .draft import Draft
from .linear import role_of

# Custom instructions, memories and "Thought for 5 seconds", which ChatGPT shows as no message.
_HIDDEN_CONTENT = {"user_editable_context", "model_editable_context", "reasoning_recap"}
# How many hidden nodes may stand between some reasoning and the reply that it led to.
_REASONING_REACH = 8


def read(record: Json, draft: Draft) -> Conversation:
    thoughts: dict[str | None, str] = {}
    mapping = field(record, "mapping", dict)
    for number, node in enumerate(_reading_order(mapping), 1):
        entry = mapping[node]
        with draft.reading(number):
            draft.link(node, field(entry, "parent", str, "") or None)
            if not (source := field(entry, "message", dict, {})):
                continue
            content = field(source, "content", dict, {})
            if content.get("content_type") == "thoughts":
                steps = field(content, "thoughts", list, [])
                thoughts[node] = "\n\n".join(field(step, "content", str, "") for step in steps)
            elif message := _message(source, content):
                draft.messages[node] = message
    if thoughts:
        _attach_reasoning(draft, thoughts)
    source_id = record.get("conversation_id") or record.get("id")
    return draft.finish(
        source_id=source_id and ["chatgpt", source_id],
        title=field(record, "title", str, ""),
        leaf=field(record, "current_node", str, ""),
        created=seconds(record.get("create_time")),
    )


def _reading_order(mapping: Json) -> list[str]:
    """Depth first, whatever the order of the keys, for it dates the messages that have no time."""
    entries = {node: entry for node, entry in mapping.items() if isinstance(entry, dict)}
    pending = [node for node, entry in entries.items() if not entry.get("parent")]
    ordered: dict[str, None] = {}
    while pending:
        node = pending.pop()
        if isinstance(node, str) and node in entries and node not in ordered:
            ordered[node] = None
            children = entries[node].get("children")
            pending += children[::-1] if isinstance(children, list) else []
    return list(ordered | dict.fromkeys(mapping))


def _message(source: Json, content: Json) -> Message | None:
    metadata = field(source, "metadata", dict, {})
    kind = field(content, "content_type", str, "text")
    if metadata.get("is_visually_hidden_from_conversation") or kind in _HIDDEN_CONTENT:
        return None
    pieces = [_part_text(part) for part in field(content, "parts", list, [])]
    pieces += [field(content, "text", str, ""), field(content, "result", str, "")]
    text = whole_characters(with_links("\n".join(filter(None, pieces)), metadata))
    if not text.strip():
        return None
    if kind == "code":
        language = field(content, "language", str, "").replace("unknown", "")
        text = f"````{language}\n{text}\n````"
    author = field(source, "author", dict)
    role, model = role_of(field(author, "role", str)), field(metadata, "model_slug", str, "")
    return Message(
        role=role,
        text=text,
        created=seconds(source.get("create_time")) or 0.0,
        name=field(author, "name", str, "") or None if role == "tool" else None,
        meta={"model": model} if model and role == "assistant" else {},
    )


def _part_text(part: object) -> str:
    if isinstance(part, str | None):
        return part or ""
    if "image" in field(part, "content_type", str, ""):
        return "[Image, not imported]"
    return field(part, "text", str, "")


def _attach_reasoning(draft: Draft, thoughts: dict[str | None, str]) -> None:
    for node, message in draft.messages.items():
        steps, above = [], draft.parents[node]
        for _ in range(_REASONING_REACH):
            if above is None or above in draft.messages:
                break
            steps.append(thoughts.get(above, ""))
            above = draft.parents.get(above)
        if message.role == "assistant" and any(steps):
            draft.messages[node] = replace(
                message, reasoning="\n\n".join(filter(None, steps[::-1]))
            )
