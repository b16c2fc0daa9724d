"""The actions behind import, export and erase."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Any

import llamatab
from llamatab import history
from llamatab.browser.blobs import collect_blob, open_blob
from llamatab.errors import LlamatabError

from .. import conversations, ui
from ..state import state
from ..throttle import Throttle
from ..ui.actions import Event

_SECONDS_BETWEEN_DRAWS = 0.25


class Job:
    """The import of one file."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.fraction = 0.0
        self.outcome: history.Imported | str | None = None
        """None until it ends. Text says why it failed."""
        self._redraw = Throttle(ui.refresh)

    def advance(self, done: int, total: int) -> None:
        self.fraction = done / total
        self._redraw.soon(_SECONDS_BETWEEN_DRAWS)


class _Transfers:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.importing: asyncio.Task[None] | None = None
        self.exporting = False


transfers = _Transfers()


def import_files(event: Event) -> None:
    if transfers.importing:
        raise LlamatabError("An import is running. Wait for it to end, or cancel it.")
    transfers.importing = ui.spawn(_import(list(event.files)))


async def _import(files: Sequence[Any]) -> None:
    transfers.jobs = []
    try:
        for file in files:
            transfers.jobs.append(job := Job(file.name))
            try:
                with open_blob(file) as data:
                    job.outcome = await history.import_file(
                        state.history, data, on_progress=job.advance
                    )
            except Exception as error:
                job.outcome = ui.explain(error)
            except asyncio.CancelledError:
                job.outcome = "Cancelled. What was read is kept; import it again for the rest."
                raise
    finally:
        transfers.importing = None
        ui.spawn(conversations.reload())


def cancel_import(_event: Event) -> None:
    if transfers.importing:
        transfers.importing.cancel()


async def export(_event: Event, format: str, chat_id: str | None = None) -> None:
    """Save one chat, or everything, as a file."""
    skipped: list[str] = []
    transfers.exporting = True
    try:
        pieces = history.export(state.history, format, chat_id=chat_id, on_skip=skipped.append)
        blob = await collect_blob(pieces)
    finally:
        transfers.exporting = False
    style = history.FORMATS[format]
    ui.save_file(_file_stem(chat_id) + style.suffix, blob, style.media_type)
    if skipped:
        ui.toast(f"{len(skipped):,} left out of the export. {skipped[0]}", tone="error")


def _file_stem(chat_id: str | None) -> str:
    if chat_id is None:
        return time.strftime("chats-%Y-%m-%d")
    title = next((summary.title for summary in state.summaries if summary.id == chat_id), "")
    return "-".join(re.findall(r"\w+", title.lower()))[:60] or "chat"


async def erase(_event: Event) -> None:
    if state.busy or transfers.importing:
        raise LlamatabError("A reply or an import is running. Stop it before you erase.")
    summaries = await state.history.summaries()
    await state.history.clear()
    await llamatab.store.configure_hub()  # Forgets the access token.
    for summary in summaries:
        await llamatab.drop_kv_cache(summary.id)
    # Each part of the app holds its own settings in memory, and only a restart forgets them all.
    ui.command("reload")
