"""Ways to add a model: the catalogue, an address, or files. A header is read before a download."""

from typing import NamedTuple

from llamatab import store
from llamatab.errors import LlamatabError
from llamatab.store.catalogue import CATALOGUE, Suggestion

from ...core import fields, places
from ...core.session import Session
from ...ui.actions import Event, call
from ...ui.errors import explain
from ...ui.html import Child, Html, h, join
from ...ui.widgets import badge, button, field, file_button, notice, section
from . import advice, facts, library


class _Preview(NamedTuple):
    """The source being looked at, and where on the page it was chosen."""

    place: str
    source: str
    found: tuple[store.ModelInfo, advice.Verdict] | None = None
    error: str | None = None


class _Adding:
    preview: _Preview | None = None
    about_device: advice.Advice


async def enter(session: Session) -> None:
    session.state(_Adding).about_device = await advice.advise()


async def look(session: Session, place: str, source: str) -> None:
    adding = session.state(_Adding)
    asked = adding.preview = _Preview(place, source)
    try:
        info = await store.inspect(source)
        answer = asked._replace(found=(info, await advice.judge(info)))
    except LlamatabError as error:
        answer = asked._replace(error=explain(error))
    if adding.preview is asked:
        adding.preview = answer
        session.page.focus("model-preview")


async def _look_at_typed(session: Session, event: Event) -> None:
    source = event.form["source"].strip()
    # What the hub's "copy name" button gives.
    is_repository = source.count("/") == 1 and "." not in source.partition("/")[0]
    is_repository = is_repository and not source.startswith(("hf:", "/"))
    await look(session, "address", f"hf:{source}" if is_repository else source)


async def _download(session: Session, source: str) -> None:
    await library.download(session, source)
    _close(session)
    session.page.focus("screen")


def _close(session: Session) -> None:
    session.state(_Adding).preview = None


async def add_files(session: Session, event: Event) -> None:
    """Copy picked or dropped GGUF files into the store."""
    if not event.files:
        return
    if session.screen != "models":
        places.go(session, "models")
    known = {entry.name for entry in await store.list() if entry.state == "ready"}
    try:
        with library.working(session, f"Copying {event.files[0].name}") as report:
            added = await store.download(list(event.files), report)
    finally:
        await library.refresh(session)
    if added.name in known:
        session.page.toast(f"This device already has these files, as {added.name}.")
    elif added.info and (verdict := await advice.judge(added.info)).tone != "ok":
        session.page.toast(verdict.text, tone=verdict.tone)
    else:
        session.page.toast(f"Added {added.name}.", tone="ok")


def preview(session: Session, place: str) -> Child:
    """What the header says about the source that was chosen at `place`."""
    adding = session.state(_Adding)
    if not adding.preview or adding.preview.place != place:
        return None
    content: Child = h.p("Reading its header…", class_="muted", role="status")
    if adding.preview.error:
        content = notice(adding.preview.error, button("Close", _close), tone="error")
    elif adding.preview.found:
        info, verdict = adding.preview.found
        label = "Download anyway" if verdict.tone == "error" else "Download"
        download = call(_download, adding.preview.source)
        content = [
            h.div(h.h3(info.name), h.p(facts.summary(info, info.size), class_="muted small")),
            facts.table(info),
            notice(verdict.text, tone=verdict.tone),
            h.div(
                verdict.can_load and button(label, download, kind="primary", symbol="download"),
                button("Close", _close, kind="quiet"),
                class_="row",
            ),
        ]
    return h.div(content, id="model-preview", class_="model-preview stack", tabindex=-1)


def offer(
    session: Session, title: str, about: Child, source: str, place: str, mark: Child = None
) -> Html:
    """A row for a model that is not here yet."""
    return h.li(
        h.div(
            h.div(
                h.div(h.strong(title), mark, class_="row"),
                h.p(about, class_="muted small"),
                class_="model-title",
            ),
            button("Get", call(look, place, source), aria_label=f"Get {title}"),
            class_="model-head",
        ),
        preview(session, place),
    )


def _suggestion(session: Session, model: Suggestion) -> Html:
    found = session.state(_Adding).about_device
    mark = None
    if model == found.best:
        mark = badge("Best for this device", "ok")
    elif model in found.too_large:
        mark = badge("Too large here", "warn")
    about = [model.summary, h.br(), found.describe(model)]
    return offer(session, model.title, about, model.source, model.title, mark)


def view(session: Session) -> Html:
    address = fields.line(
        session,
        "models/address",
        name="source",
        required=True,
        placeholder="hf:owner/repo:Q4_K_M",
        spellcheck=False,
        autocapitalize="off",
    )
    return join(
        section(
            "Add a model",
            h.form(
                field("Link to a GGUF file, or a Hugging Face repository", address),
                button("Inspect"),
                id="model-address",
                on_submit=_look_at_typed,
                class_="model-query",
            ),
            preview(session, "address"),
            h.div(
                file_button("Choose GGUF files", add_files),
                h.p(
                    "or drop them here: all the shards, with any projector, LoRA or draft model.",
                    class_="hint",
                ),
                class_="dropzone",
            ),
        ),
        section(
            "Suggested models",
            h.ul((_suggestion(session, model) for model in CATALOGUE), class_="model-offers"),
            hint="From Hugging Face, with speeds guessed from this device's cores. "
            "Before a download, you see the licence and whether it fits.",
        ),
    )
