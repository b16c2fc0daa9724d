"""llamatab's own export."""

import re
from dataclasses import dataclass

from ...conversation import Conversation
from ...conversation.message import Json
from .. import records
from ..code import unapproved
from ..records import field
from .draft import Draft

# The load options that name a further file, under all of their spellings.
_FILE_OPTION = re.compile(r"lora|mmproj|clip_model|draft_model")


@dataclass(frozen=True)
class Setting:
    """One of the history's small records."""

    kind: str
    key: str
    value: object


def read(record: Json, draft: Draft) -> Conversation | Setting:
    records.check_version(record, "it")
    record = unapproved(record)
    if record.get("type") == "record":
        kind = records.check_name(record.get("kind"), "its kind")
        _drop_downloads(record.get("value"), draft)
        return Setting(kind, field(record, "key", str), record.get("value"))
    chat = Conversation(id=records.check_name(record.get("id"), "its id"))
    records.apply_header(chat, record)
    _drop_downloads(chat.settings, draft)
    for number, entry in enumerate(field(record, "messages", list), 1):
        with draft.reading(number):
            node = field(entry, "id", str)
            draft.link(node, field(entry, "parent", str, "") or None)
            draft.messages[node] = records.read_message(entry)
    chat.restore(draft.linked(), draft.visible(field(record, "leaf", str, "")))
    return chat


def _drop_downloads(settings: object, draft: Draft) -> None:
    """Otherwise the next message would fetch a file that this user never asked for."""
    match settings:
        case {"load": dict(options)}:
            for name, value in list(options.items()):
                source = records.dumps(value)
                if _FILE_OPTION.search(name) and ("/" in source or "hf:" in source):
                    del options[name]
                    reason = f"it would download {source[:200]}. Set it again if you want that"
                    draft.report(f"setting {name}", reason)
