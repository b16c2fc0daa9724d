"""web-llm's models: the list to choose from, and those on this device."""

from __future__ import annotations

from llamatab.engines import webllm
from llamatab.engines.device import Adapter
from llamatab.formats.sizes import format_size

from ...core import models, places
from ...core.session import Session
from ...ui.actions import Event, call
from ...ui.html import Child, Html, h
from ...ui.widgets import badge, button, field, icon_button, notice, section

_SHOWN = 30


class _Lists:
    def __init__(self) -> None:
        self.offered: list[webllm.MlcModel] | None = None
        self.stored: list[webllm.StoredMlcModel] = []
        self.words = ""


async def enter(session: Session) -> None:
    session.state(_Lists).stored = await webllm.stored()


def chooser(session: Session, adapter: Adapter) -> Html:
    hint = "A second engine that runs only on the GPU. Its models are downloaded once."
    if adapter.missing:
        refusal = notice(f"web-llm needs WebGPU, and {adapter.missing}.")
        return section("web-llm", refusal, hint=hint)
    address = h.input(name="address", required=True, placeholder="https://example.org/model/")
    own = h.form(
        field(
            "Address of a self-hosted MLC model",
            address,
            "The folder with mlc-chat-config.json. If its library is not model.wasm, add # and "
            "the library's address. A library is code, so use only hosts that you trust.",
        ),
        h.div(button("Load this model", disabled=session.loading is not None)),
        on_submit=_use_hosted,
        class_="stack",
    )
    return section("web-llm", _list(session), own, hint=hint)


def _list(session: Session) -> Child:
    lists = session.state(_Lists)
    if lists.offered is None:
        return h.div(button("Show the models for this device", _show_list, symbol="search"))
    words = lists.words.lower().split()
    found = [model for model in lists.offered if all(word in model.name.lower() for word in words)]
    rows = [
        h.li(
            h.div(
                h.div(model.name, class_="truncate"),
                model.gpu_memory > 0
                and h.div(
                    f"Needs about {format_size(model.gpu_memory)} of GPU memory", class_="hint"
                ),
                class_="grow",
            ),
            _use_button(session, model.source, model.name, "Download and use"),
        )
        for model in found[:_SHOWN]
    ]
    return [
        field("Find a web-llm model", h.input(type="search", id="mlc-search", on_input=_search)),
        h.p(
            f"Showing {len(rows)} of {len(found)}, smallest first. They come from Hugging Face, "
            "and their libraries from GitHub.",
            class_="hint",
            role="status",
        ),
        rows and h.ul(rows, class_="list", aria_label="web-llm models to download"),
    ]


def view(session: Session) -> Child:
    """Nothing while no web-llm model is stored. Await `enter` first."""
    lists = session.state(_Lists)
    if not lists.stored:
        return None
    return section(
        "web-llm models on this device",
        h.ul([_stored_row(session, model) for model in lists.stored], class_="list"),
    )


def _stored_row(session: Session, model: webllm.StoredMlcModel) -> Html:
    in_use = session.source == model.source
    whole = format_size(model.size)
    loading = session.loading is not None and session.loading.source == model.source
    return h.li(
        h.div(
            h.div(model.name, class_="truncate"),
            h.div(
                whole if model.ready else f"{format_size(model.stored)} of {whole}", class_="hint"
            ),
            class_="grow",
        ),
        not model.ready and badge("Incomplete", "warn"),
        badge("In use", "ok")
        if in_use
        else _use_button(session, model.source, model.name, "Use" if model.ready else "Resume"),
        icon_button(
            "trash",
            f"Delete {model.name}",
            call(_delete, model.source),
            data_confirm=f"Delete {model.name} from this device?",
            disabled=loading or (in_use and session.busy),
        ),
    )


def _use_button(session: Session, source: str, name: str, label: str) -> Html:
    busy = session.loading is not None
    return button(label, call(_use, source), aria_label=f"{label} {name}", disabled=busy)


async def _show_list(session: Session) -> None:
    session.state(_Lists).offered = sorted(
        await webllm.offered(), key=lambda model: model.gpu_memory or 2**60
    )
    session.page.focus("mlc-search")


def _search(session: Session, event: Event) -> None:
    session.state(_Lists).words = event.value


async def _use_hosted(session: Session, event: Event) -> None:
    await _use(session, "mlc:" + event.form["address"].strip().removeprefix("mlc:"))


async def _use(session: Session, source: str) -> None:
    places.go(session, "chat")  # The download's progress and its Cancel button are there.
    try:
        await models.use(session, source)
    finally:
        await enter(session)


async def _delete(session: Session, source: str) -> None:
    await models.forget(session, source)
    await webllm.delete(source)
    await enter(session)
