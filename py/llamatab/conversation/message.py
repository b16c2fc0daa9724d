"""One message of a conversation, and its OpenAI form."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..errors import OptionError

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]
Status = Literal["complete", "streaming", "stopped", "length", "error", "refused"]
AttachmentKind = Literal["text", "image", "audio"]


def new_id() -> str:
    return os.urandom(8).hex()


@dataclass(frozen=True, kw_only=True)
class Attachment:
    """A file that travels with a message."""

    kind: AttachmentKind
    data: str
    """The text of a document, or the base64 of an image or a sound."""
    name: str = ""
    media_type: str = "text/plain"
    offset: int = 0
    """Where it stands in the message's text."""

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"

    def to_part(self) -> Json:
        if self.kind == "image":
            return {"type": "image_url", "image_url": {"url": self.data_url}}
        if self.kind == "audio":
            subtype = self.media_type.rpartition("/")[2]
            audio = {"data": self.data, "format": "mp3" if subtype == "mpeg" else subtype}
            return {"type": "input_audio", "input_audio": audio}
        text = self.data.rstrip("\f").replace("\f", "\n\n")  # A form feed ends each page.
        return {"type": "text", "text": f"File: {self.name}\n\n{text}\n\n"}


@dataclass(frozen=True, kw_only=True)
class Message:
    """A node of the tree. A change makes a new object, so `is` tells whether one has changed."""

    role: Role
    text: str = ""
    id: str = field(default_factory=new_id)
    parent: str | None = None
    created: float = field(default_factory=time.time)
    status: Status = "complete"
    """A reply that is "stopped", "length" or "error" can be continued. A "refused" message was
    too long, or held a file that the model cannot read: it is kept, and left out of later prompts.
    """
    reasoning: str = ""
    tool_calls: tuple[Json, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None
    attachments: tuple[Attachment, ...] = ()
    meta: Json = field(default_factory=dict)
    """Any JSON. Replies get `model`, `device`, `usage`, `timings`, `context` and maybe `error`."""

    @property
    def empty(self) -> bool:
        return not (self.text or self.reasoning or self.tool_calls or self.attachments)

    def to_openai(self) -> Json:
        optional = {
            "reasoning_content": self.reasoning,
            "tool_calls": list(self.tool_calls),
            "tool_call_id": self.tool_call_id,
            "name": self.name,
        }
        present = {key: value for key, value in optional.items() if value}
        return {"role": self.role, "content": self._content(), **present}

    def _content(self) -> str | list[Json]:
        parts: list[Json] = []
        start = 0
        for attachment in sorted(self.attachments, key=lambda attachment: attachment.offset):
            parts += as_parts(self.text[start : attachment.offset])
            parts.append(attachment.to_part())
            start = attachment.offset
        parts += as_parts(self.text[start:])
        if all(part["type"] == "text" for part in parts):
            return "".join(part["text"] for part in parts)
        return parts


def as_parts(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content


def split_parts(parts: Iterable[object]) -> tuple[str, tuple[Attachment, ...]]:
    """OpenAI content parts as a text and the attachments that stand in it."""
    text = ""
    attachments: list[Attachment] = []
    for part in parts:
        match part:
            case str(words) | {"text": str(words)} | {"refusal": str(words)}:
                follows_text = text and not (attachments and attachments[-1].offset == len(text))
                text += f"\n{words}" if follows_text and words else words
            case _:
                attachments.append(_attachment(part, len(text)))
    return text, tuple(attachments)


def _attachment(part: object, offset: int) -> Attachment:
    match part:
        case {"image_url": {"url": str(url)} | str(url)} if url.startswith("data:image/"):
            media_type, marker, data = url.removeprefix("data:").partition(";base64,")
            if marker:
                return Attachment(kind="image", media_type=media_type, data=data, offset=offset)
        case {"input_audio": {"data": str(data), "format": str(subtype)}}:
            media_type = f"audio/{'mpeg' if subtype == 'mp3' else subtype}"
            return Attachment(kind="audio", media_type=media_type, data=data, offset=offset)
    kind = part.get("type") if isinstance(part, Mapping) else type(part).__name__
    raise OptionError(
        f"A conversation cannot keep this {kind!r} part. "
        "Give text, an image as a base64 data: URL, or input_audio."
    )
