"""The files that the composer holds. One that the model cannot take is refused before Send."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from llamatab.conversation import Attachment
from llamatab.errors import LlamatabError

from ..core import models
from ..core.session import Session
from ..ui.actions import call
from ..ui.errors import explain
from ..ui.html import Html, h, join
from ..ui.page import read_file
from ..ui.throttle import Throttle
from ..ui.widgets import icon_button

_SECONDS_BETWEEN_DRAWS = 0.2


class _Reading(dict["asyncio.Task[Any] | None", str]):
    """By task, the file that it is reading and how far that has come."""


def held(session: Session, scope: str | None = None) -> list[Attachment]:
    records: list[object] = session.drafts.get(f"{scope or session.scope}/files", [])
    return [file for record in records if (file := _from_record(record))]


def hold(session: Session, attachments: list[Attachment], scope: str | None = None) -> None:
    session.drafts.set(f"{scope or session.scope}/files", list(map(asdict, attachments)) or None)
    session.page.refresh()


def is_reading(session: Session) -> bool:
    return bool(session.state(_Reading))


def _from_record(record: object) -> Attachment | None:
    match record:
        case {
            "kind": "text" | "image" | "audio" as kind,
            "data": str(data),
            "name": str(name),
            "media_type": str(media_type),
        }:
            return Attachment(kind=kind, data=data, name=name, media_type=media_type)
    return None


async def add(session: Session, picked: list[Any]) -> None:
    chat, added = session.conversation, []

    def scope() -> str:  # The user may open another chat, or send, while a file is read.
        return "new" if chat is session.blank else chat.id

    for file in picked:
        try:
            added.append(await _read(session, file))
        except LlamatabError as error:
            session.page.toast(explain(error), tone="error")
        else:
            hold(session, [*held(session, scope()), added[-1]], scope())
    for attachment in added:
        reason = chat is session.conversation and await _obstacle(session, attachment)
        if reason and attachment in (now := held(session, scope())):
            hold(session, [other for other in now if other != attachment], scope())
            session.page.toast(reason, tone="error")


async def _read(session: Session, file: Any) -> Attachment:
    from ..core import files

    files.check_size(file.name, file.size)
    reading, redraw = session.state(_Reading), Throttle(session.page.refresh)
    task = asyncio.current_task()

    def on_progress(done: int, pages: int) -> None:
        reading[task] = f"{file.name}: page {done:,} of {pages:,}"
        redraw.soon(_SECONDS_BETWEEN_DRAWS)

    reading[task] = file.name
    session.page.refresh()
    try:
        return await files.attachment(file.name, await read_file(file), on_progress=on_progress)
    finally:
        del reading[task]
        session.page.refresh()


def _stop_reading(session: Session) -> None:
    for task in session.state(_Reading):
        if task:
            task.cancel()


async def _obstacle(session: Session, file: Attachment) -> str | None:
    """Why the chat's model cannot take a file, if that can be known without a download.

    A server is not asked: nothing goes there before Send.
    """
    chosen = models.choice(session)
    if not chosen or chosen.leaves_device or chosen.missing:
        return None
    if file.kind != "text" and await models.is_text_only(session, chosen.source):
        return _no_projector(file)
    if session.busy or (chosen.needs_download and not session.loading):
        return None
    with suppress(LlamatabError):  # A model that does not load says so after Send.
        model = await models.for_chat(session)
        if not model.capabilities.local:
            return None
        if file.kind != "text":
            if not (
                model.capabilities.images if file.kind == "image" else model.capabilities.audio
            ):
                return _no_projector(file)
        elif (tokens := len(await model.tokenize(file.data, special=False))) >= model.n_ctx:
            return (
                f"{file.name} takes {tokens:,} tokens, and this model can read {model.n_ctx:,}. "
                "Attach a part of it, or raise the context size in Settings."
            )
    return None


def _no_projector(file: Attachment) -> str:
    return (
        f"{file.name} is {'an image' if file.kind == 'image' else 'a sound'}, which this model "
        "cannot take. Choose a model that has a projector for it."
    )


def _remove(session: Session, index: int) -> None:
    hold(session, [file for at, file in enumerate(held(session)) if at != index])
    session.page.focus("message")


def chip(file: Attachment, on_remove: object) -> Html:
    name = file.name or f"Attached {file.kind}"
    remove = icon_button("close", f"Remove {name}", on_remove)
    return h.span(h.span(name, class_="truncate"), remove, class_="chip")


def view(session: Session) -> Html:
    return join(
        [chip(file, call(_remove, index)) for index, file in enumerate(held(session))],
        [
            h.span(
                h.span(f"Reading {words}…", class_="truncate muted", role="status"),
                icon_button("close", "Stop reading", _stop_reading),
                class_="chip",
            )
            for words in session.state(_Reading).values()
        ],
    )
