"""web-llm's models: the list to choose from, and those on this device."""

from __future__ import annotations

from llamatab.engines import webllm
from llamatab.engines.device import Adapter

from .. import screens, session, ui
from ..state import state
from ..ui.actions import Event, call
from ..ui.html import Child, Html, h
from ..ui.widgets import badge, button, field, icon_button, notice, section, size

_SHOWN = 30

_offered: list[webllm.MlcModel] | None = None
_stored: list[webllm.StoredMlcModel] = []
_words = ""


async def enter() -> None:
    global _stored
    _stored = await webllm.stored()


def chooser(adapter: Adapter) -> Html:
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
        h.div(button("Load this model", disabled=state.loading is not None)),
        on_submit=_use_hosted,
        class_="stack",
    )
    return section("web-llm", _list(), own, hint=hint)


def _list() -> Child:
    if _offered is None:
        return h.div(button("Show the models for this device", _show_list, symbol="search"))
    words = _words.lower().split()
    found = [model for model in _offered if all(word in model.name.lower() for word in words)]
    rows = [
        h.li(
            h.div(
                h.div(model.name, class_="truncate"),
                model.gpu_memory > 0
                and h.div(f"Needs about {size(model.gpu_memory)} of GPU memory", class_="hint"),
                class_="grow",
            ),
            _use_button(model.source, model.name, "Download and use"),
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


def stored_section() -> Child:
    """Nothing while no web-llm model is stored. Await `enter` first."""
    if not _stored:
        return None
    return section("web-llm models on this device", h.ul(map(_stored_row, _stored), class_="list"))


def _stored_row(model: webllm.StoredMlcModel) -> Html:
    in_use = state.source == model.source
    whole = size(model.size)
    loading = state.loading is not None and state.loading.source == model.source
    return h.li(
        h.div(
            h.div(model.name, class_="truncate"),
            h.div(whole if model.ready else f"{size(model.stored)} of {whole}", class_="hint"),
            class_="grow",
        ),
        not model.ready and badge("Incomplete", "warn"),
        badge("In use", "ok")
        if in_use
        else _use_button(model.source, model.name, "Use" if model.ready else "Resume"),
        icon_button(
            "trash",
            f"Delete {model.name}",
            call(_delete, model.source),
            data_confirm=f"Delete {model.name} from this device?",
            disabled=loading or (in_use and state.busy),
        ),
    )


def _use_button(source: str, name: str, label: str) -> Html:
    busy = state.loading is not None
    return button(label, call(_use, source), aria_label=f"{label} {name}", disabled=busy)


async def _show_list(_event: Event) -> None:
    global _offered
    _offered = sorted(await webllm.offered(), key=lambda model: model.gpu_memory or 2**60)
    ui.focus("mlc-search")


def _search(event: Event) -> None:
    global _words
    _words = event.value


async def _use_hosted(event: Event) -> None:
    await _use(event, "mlc:" + event.form["address"].strip().removeprefix("mlc:"))


async def _use(_event: Event, source: str) -> None:
    screens.go("chat")  # The download's progress and its Cancel button are there.
    try:
        await session.use(source)
    finally:
        await enter()


async def _delete(_event: Event, source: str) -> None:
    await session.forget(source)
    await webllm.delete(source)
    await enter()
