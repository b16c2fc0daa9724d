"""What the chat says about documents before a question is sent."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamatab.conversation import Conversation, Message

from ...chat import attachments, turns
from ...core import chats, models, records
from ...ui.actions import call
from ...ui.html import Child, h
from ...ui.widgets import button, icon_button, notice
from . import room

if TYPE_CHECKING:
    from ...core.session import Session


def unsent(session: Session) -> Message:
    """The message that the composer's files will go with."""
    return Message(role="user", attachments=tuple(attachments.held(session)))


def view(session: Session) -> Child:
    chat, chosen = session.conversation, models.choice(session)
    names, model = room.collections_of(chat), attachments.reader(session)
    path = [*chat.path, draft := unsent(session)]
    too_long = model and draft.attachments and draft in room.searched(session, chat, model, path)
    own = names or any(map(room.text_files, path))
    return [
        [
            h.span(
                h.span(f"Searching {name}", class_="truncate"),
                icon_button("close", f"Stop searching {name}", call(_stop_searching, name)),
                class_="chip",
            )
            for name in names
        ],
        bool(too_long)
        and h.p(
            "This is too long to read whole, so it will be searched for each question.",
            class_="hint document-note",
            role="status",
        ),
        chosen
        and chosen.leaves_device
        and bool(own)
        and h.div(
            notice(
                f"Passages of your documents, and whole files that fit, leave this device, "
                f"for {chosen.label}.",
                tone="warn",
            ),
            class_="document-note",
        ),
    ]


async def use(session: Session, chat: Conversation, name: str, on: bool) -> None:
    """Switch a collection on or off for a chat."""
    chat.settings[room.SETTING] = [n for n in room.collections_of(chat) if n != name] + [name] * on
    await chats.save(session, chat)


async def _stop_searching(session: Session, name: str) -> None:
    await use(session, session.conversation, name, False)


def starter_questions(session: Session) -> Child:
    questions = records.names(session.site.get("questions"))
    return h.div(
        [button(question, call(_ask, question)) for question in questions], class_="row questions"
    )


def _ask(session: Session, question: str) -> None:
    turns.require_idle(session)
    models.confirm_choice(session)
    session.conversation.add("user", question)
    turns.answer(session)
    session.page.focus("message")
