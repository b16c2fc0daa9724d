"""Messages and conversations as JSON, the same in the database and in an export."""

import json
import re
from dataclasses import asdict
from typing import Any, TypeVar, cast, get_args

from ..conversation import Attachment, Conversation, Message
from ..conversation.message import AttachmentKind, Json, Role, Status
from ..errors import FormatError
from ..formats.unicode import whole_characters

VERSION = 1
T = TypeVar("T")

_KIND_NAMES = {
    str: "text",
    list: "a list",
    dict: "an object",
    bool: "true or false",
    int: "a whole number",
}
# The last second of the year 9999, past which no date can be shown.
_LATEST_TIME = 253_402_214_400


def dumps(value: object) -> str:
    """Compact JSON, on one line."""
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise FormatError(f"Only JSON values can be stored: {error}.") from None


def check_version(record: Json, what: str) -> Json:
    version = record.get("version")
    if not isinstance(version, int) or version < 1:
        raise FormatError(f"{what} has no valid format version, so it cannot be read.")
    if version > VERSION:
        raise FormatError(
            f"{what} has format version {version}, and this llamatab reads up to {VERSION}. "
            "It was left untouched. Update llamatab to open it."
        )
    return record


def as_object(record: object) -> Json:
    if not isinstance(record, dict):
        raise FormatError(f"it is {_glimpse(record)}, and should be an object")
    return record


def _glimpse(value: object) -> str:
    return _KIND_NAMES[type(value)] if isinstance(value, list | dict) else dumps(value)[:40]


def field(record: object, key: str, kind: type[T], default: T | None = None) -> T:
    """A value of an untrusted record. Null counts as absent, and without a default is an error."""
    value = as_object(record).get(key)
    if value is None and default is not None:
        return default
    if not isinstance(value, kind):
        found = "is missing" if value is None else f"is {_glimpse(value)}"
        raise FormatError(f'"{key}" {found}, and should be {_KIND_NAMES[kind]}')
    return cast(T, whole_characters(value)) if isinstance(value, str) else value


def choice(record: object, key: str, options: Any, default: str | None = None) -> Any:
    """A field that is one of a `Literal`'s values."""
    value = field(record, key, str, default)
    if value not in get_args(options):
        raise FormatError(f'"{key}" is {value[:40]!r}, and should be one of {get_args(options)}')
    return value


def seconds(value: object, *, per_second: int = 1) -> float | None:
    """A time since 1970, or None for what is not one."""
    if isinstance(value, int | float) and 0 <= value < _LATEST_TIME * per_second:
        return value / per_second
    return None


def tool_call(record: object, fallback_id: str) -> Json:
    """A call in OpenAI's shape, from that or from a bare name and arguments."""
    function = field(record, "function", dict, as_object(record))
    arguments = function.get("arguments", "")
    extra = as_object(record).get("extra_content")
    arguments = arguments if isinstance(arguments, str) else dumps(arguments)
    return {
        **({"extra_content": extra} if isinstance(extra, dict) else {}),
        "id": field(record, "id", str, fallback_id),
        "type": "function",
        "function": {
            "name": field(function, "name", str),
            "arguments": whole_characters(arguments),
        },
    }


def write_message(message: Message) -> Json:
    record = {
        **vars(message),
        # If nothing more is written, the tab has gone, and that is what became of the reply.
        "status": "stopped" if message.status == "streaming" else message.status,
        "attachments": [asdict(attachment) for attachment in message.attachments],
    }
    return {key: value for key, value in record.items() if value or key == "created"}


def read_message(record: Json) -> Message:
    return Message(
        id=field(record, "id", str),
        parent=field(record, "parent", str, "") or None,
        role=choice(record, "role", Role),
        text=field(record, "text", str, ""),
        created=seconds(record.get("created")) or 0.0,
        status=choice(record, "status", Status, "complete"),
        reasoning=field(record, "reasoning", str, ""),
        tool_calls=tuple(tool_call(call, "") for call in field(record, "tool_calls", list, [])),
        tool_call_id=field(record, "tool_call_id", str, "") or None,
        name=field(record, "name", str, "") or None,
        attachments=tuple(map(_read_attachment, field(record, "attachments", list, []))),
        meta=field(record, "meta", dict, {}),
    )


def _read_attachment(record: Json) -> Attachment:
    return Attachment(
        kind=choice(record, "kind", AttachmentKind),
        data=field(record, "data", str),
        name=field(record, "name", str, ""),
        media_type=field(record, "media_type", str, "text/plain"),
        offset=max(field(record, "offset", int, 0), 0),
    )


def write_header(chat: Conversation) -> Json:
    """All of a conversation but its messages."""
    names = ("id", "title", "pinned", "created", "updated", "system", "leaf", "settings")
    return {name: getattr(chat, name) for name in names}


def apply_header(chat: Conversation, record: Json) -> None:
    chat.title = field(record, "title", str, "")
    chat.pinned = field(record, "pinned", bool, False)
    chat.created = seconds(record.get("created")) or 0.0
    chat.system = field(record, "system", str, "")
    chat.settings = field(record, "settings", dict, {})


def check_name(name: object, what: str) -> str:
    """A name that is safe as one part of a database key."""
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII):
        raise FormatError(
            f"{what} is {str(name)[:40]!r}. Use up to 100 letters, digits, dots and dashes."
        )
    return name
