"""llamatab's own export."""

from dataclasses import dataclass

from ...conversation import Conversation
from ...conversation.message import Json
from .. import records
from ..code import unapproved
from ..records import field
from .draft import Draft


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
        return Setting(kind, field(record, "key", str), record.get("value"))
    chat = Conversation(id=records.check_name(record.get("id"), "its id"))
    records.apply_header(chat, record)
    for number, entry in enumerate(field(record, "messages", list), 1):
        with draft.reading(number):
            node = field(entry, "id", str)
            draft.link(node, field(entry, "parent", str, "") or None)
            draft.messages[node] = records.read_message(entry)
    chat.restore(draft.linked(), draft.visible(field(record, "leaf", str, "")))
    return chat
