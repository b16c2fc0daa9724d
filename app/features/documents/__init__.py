"""Answers from people's own documents: long attachments, kept collections and a site's own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core.feature import Feature, Place

if TYPE_CHECKING:
    from collections.abc import Callable

    from llamatab.conversation import Message

    from ...core.session import Session
    from ...core.turn import Reply
    from ...ui.html import Child


class Documents(Feature):
    places = (
        Place("documents", "Documents", "file", f"{__name__}.panel", "panel"),
        Place(
            "document", "Document", "file", f"{__name__}.viewer", "panel", listed=False, in_box=True
        ),
    )
    takes_long_files = True

    async def before_reply(self, session: Session, reply: Reply) -> None:
        chat = reply.conversation
        if session.site.get("documents") or chat.settings.get("documents") or _has_files(reply):
            from .answering import prepare

            await prepare(session, reply)

    def rewrite_of(self, reply: Message) -> Callable[[Message], Message] | None:
        if "documents" not in reply.meta:
            return None
        from .findings import Findings

        return Findings.of(reply)

    def under_reply(self, session: Session, message: Message) -> Child:
        if "documents" not in message.meta:
            return None
        from .citations import view

        return view(message)

    def above_message_box(self, session: Session) -> Child:
        from .notes import view

        return view(session)

    def welcome(self, session: Session) -> Child:
        if not session.site.get("questions"):
            return None
        from .notes import starter_questions

        return starter_questions(session)


def _has_files(reply: Reply) -> bool:
    return any(message.attachments for message in reply.conversation.path_to(reply.turn.parent))


FEATURE = Documents()
