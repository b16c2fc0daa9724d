"""What is on this device: stored, partial and loaded models, and the space that they use."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from llamatab import source_kind, store
from llamatab.formats.sizes import format_size
from llamatab.progress import OnProgress, Progress

from ...core import models, places
from ...core.session import Session
from ...ui.actions import call
from ...ui.html import Child, Html, h, join
from ...ui.widgets import Tone, badge, button, empty, notice, progress, section
from . import advice, benchmark, facts, removal, settings

_POLL_SECONDS = 0.4
_STATES: dict[str, tuple[str, Tone | None]] = {
    "ready": ("Stored", None),
    "available": ("Not downloaded", None),
    "downloading": ("Downloading", "info"),
    "paused": ("Paused", "warn"),
    "failed": ("Failed", "error"),
    "evicted": ("Removed by the browser", "warn"),
}


class _Shown:
    def __init__(self) -> None:
        self.entries: list[store.StoredModel] = []
        self.space: store.Space | None = None
        self.work: dict[str, Progress] = {}
        """Copies and checks under way, by what they are called on the page."""
        self.warnings: dict[str, str] = {}
        """What to ask before downloading one of the site's models that is too large, by name."""
        self.watcher: asyncio.Task[None] | None = None


async def refresh(session: Session) -> None:
    """Read the store again, and go on doing so while anything in it is changing."""
    shown = session.state(_Shown)
    await _read(session)
    if not shown.watcher or shown.watcher.done():
        shown.watcher = session.page.spawn(_watch(session))


async def _read(session: Session) -> None:
    shown = session.state(_Shown)
    before = {entry.name: entry.state for entry in shown.entries}
    offered = [entry for entry in await store.available() if entry.state == "available"]
    shown.entries = sorted(await store.list() + offered, key=lambda entry: entry.name.casefold())
    shown.space = await store.space()
    if before != {entry.name: entry.state for entry in shown.entries}:
        await settings.load(session)
        await benchmark.load(session)
        for entry in offered:
            verdict = await advice.judge(store.ModelInfo(entry.name, size=entry.size))
            if verdict.tone == "error":
                shown.warnings[entry.name] = f"{verdict.text} Download it anyway?"
        await models.refresh_choices(session)
    for entry in shown.entries:
        if before.get(entry.name) == "downloading" and session.screen != "models":
            if entry.state == "ready":
                session.page.toast(
                    f"{entry.name} is ready.", tone="ok", button=("Use", call(use, entry.name))
                )
            elif entry.error:
                session.page.toast(entry.error, tone="error")
    session.page.refresh()


async def _watch(session: Session) -> None:
    while session.loading or any(
        entry.state == "downloading" for entry in session.state(_Shown).entries
    ):
        await asyncio.sleep(_POLL_SECONDS)
        await _read(session)


@contextmanager
def working(session: Session, label: str) -> Iterator[OnProgress]:
    """Show a progress bar above the list for as long as the block runs."""

    shown = session.state(_Shown)

    def report(reached: Progress) -> None:
        shown.work[label] = reached
        session.page.refresh()

    report(Progress("verify", 0, 0))
    try:
        yield report
    finally:
        shown.work.pop(label, None)


async def download(session: Session, source: str) -> None:
    await store.start(source)
    session.notify("evicted", None)
    await refresh(session)


async def use(session: Session, name: str) -> None:
    places.go(session, "chat")
    await models.use(session, name)


async def _unload(session: Session) -> None:
    await models.unload(session)


async def _pause(session: Session, name: str) -> None:
    await store.pause(name)
    await refresh(session)


async def _delete(session: Session, name: str) -> None:
    try:
        await removal.delete(session, name)
    finally:
        await removal.find_users(session)
        await refresh(session)


async def _verify(session: Session, name: str) -> None:
    try:
        with working(session, f"Verifying {name}") as report:
            await store.verify(name, report)
        session.page.toast(f"{name} is intact.", tone="ok")
    finally:
        await refresh(session)


async def _save(session: Session, name: str) -> None:
    for file_name, blob in (await store.read_files(name)).items():
        session.page.save_file(file_name, blob)


def view(session: Session) -> Html:
    shown = session.state(_Shown)
    rows = [_row(session, entry) for entry in shown.entries]
    return section(
        "On this device",
        _space(session),
        [
            h.div(h.p(label, class_="small"), progress(label, reached.fraction))
            for label, reached in shown.work.items()
        ],
        h.ul(rows, class_="model-list")
        if rows
        else empty("No models yet", "Choose one below, or add a GGUF file from your disk."),
    )


def _space(session: Session) -> Html:
    shown = session.state(_Shown)
    space = shown.space
    if space is None:
        return notice(store.MEMORY_NOTICE, tone="warn")
    keeping = (
        "The browser has agreed to keep them."
        if space.persistent
        else "The browser may remove them when the disk runs low."
    )
    models = format_size(sum(entry.stored for entry in shown.entries))
    return h.p(
        f"Models use {models}, and about {format_size(space.free)} is free. {keeping}",
        class_="hint",
    )


def _row(session: Session, entry: store.StoredModel) -> Html:
    loaded = session.source == entry.name and session.model
    label, tone = _STATES[entry.state]
    if loaded:
        label, tone = f"Loaded on {'CPU' if loaded.device == 'cpu' else 'GPU'}", "ok"
    status = badge(label, tone)
    return h.li(
        h.div(
            h.div(
                h.div(h.h3(entry.name), status, class_="row"),
                h.p(facts.summary(entry.info, entry.size), class_="muted small"),
                class_="model-title",
            ),
            h.div(_buttons(session, entry, bool(loaded)), class_="row"),
            class_="model-head",
        ),
        entry.state in ("downloading", "paused", "failed") and _progress(entry),
        entry.error and notice(entry.error, tone="error"),
        entry.state == "ready" and _details(session, entry),
        id=_element_id(entry),
        class_="card",
        aria_label=entry.name,
    )


def _buttons(session: Session, entry: store.StoredModel, loaded: bool) -> Child:
    name = entry.name
    if entry.state == "downloading":
        return not entry.in_other_tab and [
            entry.source and button("Pause", call(_pause, name), symbol="pause"),
            _delete_button(session, entry, "Cancel"),
        ]
    if entry.state == "available":
        if not source_kind(entry.source).in_store:
            return button("Use", call(use, name))
        warning = session.state(_Shown).warnings.get(name)
        return button("Download", call(download, name), symbol="download", data_confirm=warning)
    if entry.state == "ready":
        main = (
            button("Unload", _unload, disabled=session.busy)
            if loaded
            else entry.can_chat and button("Use", call(use, name), kind="primary")
        )
    else:
        again = {"paused": "Resume", "failed": "Retry", "evicted": "Download again"}[entry.state]
        main = bool(entry.source) and button(again, call(download, name), symbol="download")
    return [main, _delete_button(session, entry, "Delete", disabled=loaded and session.busy)]


def _delete_button(
    session: Session, entry: store.StoredModel, label: str, *, disabled: bool = False
) -> Html:
    question, action = removal.question(session, entry), call(_delete, entry.name)
    return button(label, action, kind="danger", disabled=disabled, data_confirm=question)


def _progress(entry: store.StoredModel) -> Html:
    words = [
        f"{format_size(entry.stored)} of {format_size(entry.size)}"
        if entry.size
        else format_size(entry.stored)
    ]
    if entry.in_other_tab:
        words.append("in another tab")
    if entry.size and (seconds := entry.seconds_left) is not None:
        left = f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
        words += [f"{format_size(entry.speed)}/s", f"{left} left"]
    fraction = Progress("download", entry.stored, entry.size).fraction
    return join(
        progress(f"Download of {entry.name}", fraction),
        h.p(" · ".join(words), class_="muted small"),
    )


def _details(session: Session, entry: store.StoredModel) -> Html:
    chats = entry.can_chat
    return h.details(
        h.summary("Details and settings"),
        h.div(
            entry.info and facts.table(entry.info),
            entry.source and h.p(f"From {entry.source.partition('?')[0]}", class_="hint"),
            h.div(
                button("Verify", call(_verify, entry.name), symbol="check"),
                button("Save to disk", call(_save, entry.name), symbol="download"),
                chats and benchmark.start_button(session, entry.name),
                class_="row",
            ),
            benchmark.results(session, entry.name),
            chats and settings.form(session, entry, session.state(_Shown).entries),
            class_="stack",
        ),
        id=f"{_element_id(entry)}-details",
    )


def _element_id(entry: store.StoredModel) -> str:
    return f"model-{entry.name.encode().hex()}"
