"""The box in which a message is edited. It is open for as long as it has a draft."""

from dataclasses import replace

from llamatab.conversation import Attachment, Message

from ..core import branches, chats, fields
from ..core.session import Session
from ..ui.actions import Event, call
from ..ui.html import Html, h
from ..ui.widgets import button
from . import attachments, turns


def _key(session: Session, message_id: str) -> str:
    return f"{session.scope}/edit/{message_id}"


def is_open(session: Session, message_id: str) -> bool:
    return _key(session, message_id) in session.drafts


def _kept(session: Session, message: Message) -> dict[int, Attachment]:
    removed: list[int] = session.drafts.get(f"{_key(session, message.id)}/removed", [])
    return {at: file for at, file in enumerate(message.attachments) if at not in removed}


def form(session: Session, message: Message) -> Html:
    kept = _kept(session, message).items()
    chips = [attachments.chip(file, call(_remove, message.id, at)) for at, file in kept]
    return h.form(
        chips and h.div(chips, class_="row"),
        fields.textarea(
            session,
            _key(session, message.id),
            message.text,
            id=f"editor-{message.id}",
            name="text",
            rows=3,
            dir="auto",
            aria_label="Edit text",
            data_enter_submits=message.role == "user",
        ),
        h.div(
            button("Save and reply" if message.role == "user" else "Save", kind="primary"),
            button("Cancel", call(_cancel, message.id)),
            h.span("The earlier version is kept.", class_="hint"),
            class_="row",
        ),
        class_="stack",
        on_submit=call(_save, message.id),
        on_keydown=call(_cancel, message.id),
        data_keys="Escape",
    )


def begin(session: Session, message_id: str) -> None:
    session.drafts.set(_key(session, message_id), session.conversation[message_id].text)
    session.page.focus(f"editor-{message_id}")


def _remove(session: Session, message_id: str, index: int) -> None:
    key = f"{_key(session, message_id)}/removed"
    session.drafts.set(key, [*session.drafts.get(key, list[int]()), index])
    session.page.focus(f"editor-{message_id}")


def _close(session: Session, message_id: str) -> None:
    session.drafts.set(_key(session, message_id), None)
    session.drafts.set(f"{_key(session, message_id)}/removed", None)


def _cancel(session: Session, message_id: str) -> None:
    key = _key(session, message_id)
    text = session.drafts.get(key, "")

    async def undo() -> None:
        session.drafts.set(key, text)

    if text and text != session.conversation[message_id].text:
        session.page.toast("Your edit was discarded.", undo=undo)
    _close(session, message_id)
    session.page.focus(f"edit-{message_id}")


async def _save(session: Session, event: Event, message_id: str) -> None:
    turns.require_idle(session)
    chat, text = session.conversation, event.form["text"]
    old = chat[message_id]
    files = [replace(file, offset=0) for file in _kept(session, old).values()]
    if not (text.strip() or files):
        session.page.toast("The text is empty. Write something, or cancel.", tone="warn")
        return
    branches.remember(chat)
    chat.branch(message_id, text, attachments=files)
    _close(session, message_id)
    session.page.focus("message")
    if old.role == "user":
        turns.answer(session)
    else:
        await chats.save(session, chat)
        await turns.prepare_renderers(session, text)
