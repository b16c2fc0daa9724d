"""How a model's context is shared between whole attachments and the passages of a search."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core import records, tokens

if TYPE_CHECKING:
    from collections.abc import Sequence

    from llamatab import Model
    from llamatab.conversation import Attachment, Conversation, Message

    from ...core.session import Session

SETTING = "documents"
"""The chat's setting that lists its collections."""

_AROUND_A_FILE = 16


def collections_of(chat: Conversation) -> list[str]:
    return records.names(chat.settings.get(SETTING))


def text_files(message: Message) -> list[Attachment]:
    return [file for file in message.attachments if file.kind == "text" and message.role == "user"]


def for_passages(model: Model, *, overview: bool = False) -> int:
    """In tokens. A CPU reads only tens of them a second, and the best passages come first."""
    most = 640 if model.device == "cpu" else 2000
    return min(model.n_ctx // 2, 2 * most) if overview else min(model.n_ctx // 3, most)


def searched(
    session: Session, chat: Conversation, model: Model, path: Sequence[Message]
) -> list[Message]:
    """The messages whose files do not fit. The newest files have the first claim on the room."""

    def beyond(room: int) -> list[Message]:
        left_out: list[Message] = []
        for message in reversed(path):
            sizes = [tokens.known(session, model, file.data).tokens for file in text_files(message)]
            if (size := sum(sizes) + _AROUND_A_FILE * len(sizes)) <= room:
                room -= size
            elif sizes:
                left_out.insert(0, message)
        return left_out

    words = tokens.estimate(chat.system + path[-1].text)
    room = model.n_ctx - min(model.n_ctx // 4, 2048) - words
    others = collections_of(chat) or session.site.get("documents")
    return beyond(room - for_passages(model)) if others or beyond(room) else []
