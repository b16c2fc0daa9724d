"""The actions behind import, export and erase."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import llamatab
from llamatab import history
from llamatab.errors import LlamatabError

from ...chat import opening
from ...core import models
from ...core.session import Session
from ...ui.actions import Event
from ...ui.errors import explain
from ...ui.throttle import Throttle

_SECONDS_BETWEEN_DRAWS = 0.25


class Job:
    """The import of one file."""

    def __init__(self, name: str, redraw: Callable[[], None]) -> None:
        self.name = name
        self.fraction = 0.0
        self.outcome: history.Imported | str | None = None
        """None until it ends. Text says why it failed."""
        self._redraw = Throttle(redraw)

    def advance(self, done: int, total: int) -> None:
        self.fraction = done / total
        self._redraw.soon(_SECONDS_BETWEEN_DRAWS)


class Transfers:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.importing: asyncio.Task[None] | None = None
        self.exporting = False


def import_files(session: Session, event: Event) -> None:
    transfers = session.state(Transfers)
    if transfers.importing:
        raise LlamatabError("An import is running. Wait for it to end, or cancel it.")
    transfers.importing = session.page.spawn(_import(session, list(event.files)))


async def _import(session: Session, files: Sequence[Any]) -> None:
    from llamatab.browser.blobs import open_blob

    transfers = session.state(Transfers)
    transfers.jobs = []
    try:
        for file in files:
            transfers.jobs.append(job := Job(file.name, session.page.refresh))
            try:
                with open_blob(file) as data:
                    job.outcome = await history.import_file(
                        session.history, data, on_progress=job.advance
                    )
            except Exception as error:
                job.outcome = explain(error)
            except asyncio.CancelledError:
                job.outcome = "Cancelled. What was read is kept; import it again for the rest."
                raise
    finally:
        transfers.importing = None
        session.page.spawn(opening.reload(session))


def cancel_import(session: Session) -> None:
    transfers = session.state(Transfers)
    if transfers.importing:
        transfers.importing.cancel()


async def export(session: Session, format: str, chat_id: str | None = None) -> None:
    """Save one chat, or everything, as a file."""
    from llamatab.browser.blobs import collect_blob

    transfers = session.state(Transfers)
    skipped: list[str] = []
    transfers.exporting = True
    try:
        pieces = history.export(session.history, format, chat_id=chat_id, on_skip=skipped.append)
        blob = await collect_blob(pieces)
    finally:
        transfers.exporting = False
    style = history.FORMATS[format]
    session.page.save_file(_file_stem(session, chat_id) + style.suffix, blob, style.media_type)
    if skipped:
        session.page.toast(f"{len(skipped):,} left out of the export. {skipped[0]}", tone="error")


def _file_stem(session: Session, chat_id: str | None) -> str:
    if chat_id is None:
        return time.strftime("chats-%Y-%m-%d")
    title = next((summary.title for summary in session.summaries if summary.id == chat_id), "")
    return "-".join(re.findall(r"\w+", title.lower()))[:60] or "chat"


async def erase(session: Session) -> None:
    if session.busy or session.state(Transfers).importing:
        raise LlamatabError("A reply or an import is running. Stop it before you erase.")
    await models.unload(session)  # The next visit would begin to load it with its old options.
    summaries = await session.history.summaries()
    await session.history.clear()
    await llamatab.store.configure_hub()  # Forgets the access token.
    for summary in summaries:
        await llamatab.drop_kv_cache(summary.id)
    # Each part of the app holds its own settings in memory, and only a restart forgets them all.
    session.page.command("reload")
