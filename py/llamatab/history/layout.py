"""Where a conversation's parts are stored, and which writes a change needs.

    chat/ID             title, pin and times: all that the list of chats reads
    state/ID            system prompt, settings and selected branch
    message/ID/MESSAGE  a message's words: all that a search reads
    extra/ID/MESSAGE    its attachments and meta, which can be large

Only what a tab has changed is written, so tabs that share a chat do not undo one another.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from ..conversation import Conversation, Message
from ..conversation.message import Json
from ..errors import FormatError
from ..platform.database import Writes
from . import records

_SUMMARY_FIELDS = ("id", "title", "pinned", "created", "updated")
_EXTRA_FIELDS = ("attachments", "meta")


class DamagedError(FormatError):
    """Unlike a record from a newer version, this one may be deleted."""


@dataclass(frozen=True)
class Snapshot:
    """A conversation at one moment."""

    header: Json = field(default_factory=dict)
    messages: dict[str, Message] = field(default_factory=dict)

    @classmethod
    def of(cls, chat: Conversation) -> "Snapshot":
        # A reply is not worth keeping until it has said something.
        kept = {m.id: m for m in chat if not (m.status == "streaming" and m.empty)}
        header = json.loads(records.dumps(records.write_header(chat)))
        if chat.leaf is not None and chat.leaf not in kept:
            header["leaf"] = chat[chat.leaf].parent
        return cls(header, kept)

    @classmethod
    def read(cls, *stored: Sequence[str]) -> "Snapshot":
        """From the values of `selectors`."""
        summary, state, messages, extras = ([decode(value) for value in part] for part in stored)
        try:
            extra = {records.field(record, "id", str): record for record in extras}
            nodes = [
                records.read_message(m | extra.get(records.field(m, "id", str), {}))
                for m in messages
            ]
        except FormatError as error:
            raise DamagedError(str(error)) from None
        header = {key: value for part in summary + state for key, value in part.items()}
        return cls(header, {node.id: node for node in nodes})


def selectors(chat_id: str) -> list[str]:
    records.check_name(chat_id, "The conversation's id")
    return [f"chat/{chat_id}", f"state/{chat_id}", f"message/{chat_id}/", f"extra/{chat_id}/"]


def escape(key: str) -> str:
    return quote(key, safe="", errors="backslashreplace") or "%"


def encode(record: Json) -> str:
    return records.dumps({**record, "version": records.VERSION})


def decode(value: str) -> Json:
    try:
        record = json.loads(value)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise DamagedError("A stored record is damaged. Delete this item, and import a backup.")
    return records.check_version(record, "This stored item")


def rebase(base: Json, ours: Json, theirs: Json) -> Json:
    """`theirs`, with the changes that lead from `base` to `ours`, down to single settings."""
    merged = {key: value for key, value in theirs.items() if key in ours or key not in base}
    for key, value in ours.items():
        if key not in base or value != base[key]:
            versions = (base.get(key), value, theirs.get(key))
            nested = [version for version in versions if isinstance(version, dict)]
            merged[key] = rebase(*nested) if len(nested) == len(versions) else value
    return merged


def writes(base: Snapshot, now: Snapshot, summary: Sequence[str], state: Sequence[str]) -> Writes:
    """What takes the database from `base` to `now`, given the header that it holds."""
    stored = Snapshot.read(summary, state, [], []).header
    if not stored:
        base = Snapshot()  # New, or deleted by another tab: write it whole.
    header = rebase(base.header, now.header, stored)
    header["updated"] = max(now.header["updated"], stored.get("updated", 0))
    summary_key, state_key, message_prefix, extra_prefix = selectors(now.header["id"])
    changes: dict[str, str | None] = {
        summary_key: encode({key: header.pop(key) for key in _SUMMARY_FIELDS}),
        state_key: encode(header),
    }
    changes = {key: value for key, value in changes.items() if value not in (*summary, *state)}
    for gone in base.messages.keys() - now.messages.keys():
        changes[message_prefix + escape(gone)] = changes[extra_prefix + escape(gone)] = None
    for message in now.messages.values():
        old = base.messages.get(message.id)
        if old is message:
            continue
        record, key = records.write_message(message), escape(message.id)
        extra = {name: record.pop(name) for name in _EXTRA_FIELDS if name in record}
        changes[message_prefix + key] = encode(record)
        if (
            extra
            if old is None
            else (old.meta, old.attachments) != (message.meta, message.attachments)
        ):
            changes[extra_prefix + key] = encode({"id": message.id, **extra})
    return changes
