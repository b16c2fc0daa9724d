"""The files that the composer holds. One that the model cannot take is refused before Send."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from llamatab.conversation import Attachment
from llamatab.errors import LlamatabError

from ..core import models, tokens
from ..core.feature import features
from ..core.session import Session
from ..ui.actions import call
from ..ui.html import Html, h, join
from ..ui.throttle import Throttle
from ..ui.widgets import icon_button
from . import parts

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.documents import Step

_SECONDS_BETWEEN_DRAWS = 0.2
_MOST_PROBLEMS = 5


class _Reading(dict["asyncio.Task[Any] | None", tuple[str, float]]):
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
    chat, problems = session.conversation, list[str]()

    def scope() -> str:  # The user may open another chat, or send, while a file is read.
        return "new" if chat is session.blank else chat.id

    added: list[Attachment] = []
    try:
        await _read(session, picked, added, problems)
    finally:
        hold(session, [*held(session, scope()), *added], scope())
        _name_problems(session, problems)
    if not (added or problems):
        session.page.toast("There are no files in that to attach.", tone="warn")
    for attachment in added:
        reason = chat is session.conversation and await _obstacle(session, attachment)
        if reason and attachment in (now := held(session, scope())):
            hold(session, [other for other in now if other != attachment], scope())
            session.page.toast(reason, tone="error")


async def _read(
    session: Session, picked: list[Any], added: list[Attachment], problems: list[str]
) -> None:
    from ..core import files

    reading, redraw = session.state(_Reading), Throttle(session.page.refresh)
    task, listed = asyncio.current_task(), files.listed(picked)

    def on_progress(step: "Step") -> None:
        reading[task] = step
        redraw.soon(_SECONDS_BETWEEN_DRAWS)

    reading[task] = (listed[0].name if listed else "", 0)
    session.page.refresh()
    try:
        async for attachment in files.attachments(listed, problems.append, on_progress):
            added.append(attachment)
    finally:
        del reading[task]


def _name_problems(session: Session, problems: list[str]) -> None:
    if problems:
        more = len(problems) - _MOST_PROBLEMS
        rest = f" {more:,} more files were left out." if more > 0 else ""
        session.page.toast(" ".join(problems[:_MOST_PROBLEMS]) + rest, tone="error")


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
            return None
        size = await tokens.measure(session, model, file.data)
        if size.tokens >= model.n_ctx and not any(f.takes_long_files for f in features(session)):
            return (
                f"{file.name} takes {size}, and this model can read {model.n_ctx:,}. "
                "Attach a part of it, or raise the context size in Settings."
            )
    return None


def _no_projector(file: Attachment) -> str:
    return (
        f"{file.name} is {'an image' if file.kind == 'image' else 'a sound'}, which this model "
        "cannot take. Choose a model that has a projector for it."
    )


def _remove(session: Session, *indexes: int) -> None:
    hold(session, [file for at, file in enumerate(held(session)) if at not in indexes])
    session.page.focus("message")


def reader(session: Session) -> "Model | None":
    """The open chat's model, if it is loaded."""
    chosen = models.choice(session)
    return session.model if chosen and chosen.source == session.source else None


def chip(file: Attachment, on_remove: object, size: object = None) -> Html:
    return _chip(file.name or f"Attached {file.kind}", on_remove, size)


def _chip(name: str, on_remove: object, size: object) -> Html:
    return h.span(
        h.span(name, class_="truncate"),
        bool(size) and h.span(f" {size}", class_="chip-size"),
        icon_button("close", f"Remove {name}", on_remove),
        class_="chip",
    )


def _chips(session: Session) -> list[Html]:
    files, model = dict(enumerate(held(session))), reader(session)
    sizes = {
        at: tokens.known(session, model, f.data) for at, f in files.items() if f.kind == "text"
    }
    if len(sizes) <= parts.MOST_SHOWN:
        return [chip(file, call(_remove, at), sizes.get(at)) for at, file in files.items()]
    counts, exact = zip(*sizes.values(), strict=True)
    return [
        _chip(f"{len(sizes):,} files", call(_remove, *sizes), tokens.Size(sum(counts), all(exact))),
        *(chip(file, call(_remove, at)) for at, file in files.items() if at not in sizes),
    ]


def view(session: Session) -> Html:
    return join(
        _chips(session),
        [
            h.span(
                h.span(f"Reading {name}", class_="truncate muted", role="status"),
                h.span(f" {fraction:.0%}", class_="chip-size"),
                icon_button("close", "Stop reading", _stop_reading),
                class_="chip",
            )
            for name, fraction in session.state(_Reading).values()
        ],
        [feature.above_message_box(session) for feature in features(session)],
    )
