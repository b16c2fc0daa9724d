"""The one loaded model: choosing it, loading it with progress, and remembering it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

import llamatab
from llamatab.errors import LlamatabError, ModelError

from . import conversations, notices, records, screens, ui
from .state import PRIVATE, Choice, Loading, state
from .throttle import Throttle
from .ui.actions import Event, call

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.conversation import Conversation
    from llamatab.progress import OnProgress, Progress
    from llamatab.store import StoredModel

# Private, so that no imported file can make this device load or contact anything.
_LAST = (PRIVATE, "app:last-model")
_EXTERNAL = (PRIVATE, "app:external-models")
_LOADING = (PRIVATE, "app:loading")
_DISMISSED = (PRIVATE, "app:dismissed-notices")
_SECONDS_BETWEEN_DRAWS = 0.2

_lock = asyncio.Lock()
_last: str | None = None
_dismissed: list[str] = []
_loaded_options: dict[str, Any] = {}
_may_have_crashed = True


def rule_out_crash() -> None:
    """The page reports, ahead of `start`, that the last one was reloaded or closed."""
    global _may_have_crashed
    _may_have_crashed = False


async def start() -> None:
    """Load the last model again, unless that needs a download or killed the tab last time."""
    await refresh_choices()
    _dismissed[:] = await records.read(*_DISMISSED, list[str]())
    stored = await llamatab.store.list()
    if await llamatab.store.space() is None:
        notices.post("storage", llamatab.store.MEMORY_NOTICE)
    if state.loading or state.model or any(model.in_other_tab for model in stored):
        return  # The mark of a load is then no sign of a crash.
    interrupted = await records.read(*_LOADING, "")
    if interrupted and not _may_have_crashed:
        await records.note(*_LOADING, None)
    if interrupted and _may_have_crashed:
        notices.post(
            "interrupted",
            f"The tab ended suddenly while {interrupted} was loading, so it was not loaded again. "
            "If memory ran out, choose a smaller model or a shorter context.",
            button=("Load it", call(_load_after_all, interrupted)),
        )
    elif (chosen := choice()) and chosen.source == _last and not chosen.needs_download:
        ui.spawn(ensure_model())
    elif any((m.name, m.state) == (_last, "evicted") for m in stored):
        notices.post(
            "evicted",
            f"The browser removed {_last} to free space. Download it again to go on using it.",
            button=("Open Models", call(screens.navigate, "models")),
        )


async def _load_after_all(_event: Event, source: str) -> None:
    await use(source)


async def refresh_choices() -> None:
    """Ask the store what it has. Sources outside it are offered once they have been used."""
    global _last
    stored = await llamatab.store.available()
    external: list[str] = await records.read(*_EXTERNAL, [])
    _last = _last or await records.read(*_LAST, "")
    offered = {choice.source: choice for choice in map(_offer, stored)}
    state.choices = list((offered | {source: Choice(source) for source in external}).values())
    state.choices_known = True
    ui.refresh()


def _offer(model: StoredModel) -> Choice:
    # A site may link to models that never pass through the store.
    if model.source and not (kind := llamatab.source_kind(model.source)).in_store:
        return Choice(model.source, needs_download=kind.local)
    return Choice(model.name, model.size, model.state != "ready")


def choice(conversation: Conversation | None = None) -> Choice | None:
    """The model that will answer in a chat: its own if this device has it, or else the last."""
    conversation = state.conversation if conversation is None else conversation
    for source in (conversation.settings.get("model"), _last):
        for offered in state.choices:
            if offered.source == source:
                return offered
    return next(iter(state.choices), None)


def _required_choice(conversation: Conversation) -> Choice:
    if chosen := choice(conversation):
        return chosen
    raise ModelError("There is no model on this device yet. Add one on the Models page.")


async def ensure_model(conversation: Conversation | None = None) -> Model:
    """The chat's model, loaded with the chat's options."""
    conversation = state.conversation if conversation is None else conversation
    if not state.choices_known:
        await refresh_choices()
    source = _required_choice(conversation).source
    return await _load(
        source, await _options(source) | records.table(conversation.settings, "load")
    )


async def use(source: str, **load_options: Any) -> Model:
    """Load a model, and make it the choice for this chat and for new ones.

    `load_options` are remembered with it. `None` erases one that was remembered before.
    """
    if state.busy:
        raise LlamatabError("A reply is being written. Stop it before you change the model.")
    conversation = state.conversation
    options = _without_none(await _options(source) | load_options)
    model = await _load(source, options | records.table(conversation.settings, "load"))
    source = state.source or source
    if "api_key" in load_options:
        key = load_options.pop("api_key")
        await (
            state.history.put(PRIVATE, source, key)
            if key
            else state.history.remove(PRIVATE, source)
        )
    if load_options:
        record: dict[str, Any] = await records.read("model", source, {})
        options = _without_none(records.table(record, "load") | load_options)
        await state.history.put("model", source, record | {"load": options})
    conversation.settings["model"] = source
    await conversations.save(conversation)
    return model


def _without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


async def unload() -> None:
    if state.loading and state.loading.task:
        state.loading.task.cancel()
    async with _lock:
        await _close()


async def forget(source: str) -> None:
    """Stop offering a source that is not in the store, and erase its key and options."""
    if state.source == source:
        await unload()
    external = await state.history.get(*_EXTERNAL, [])
    await state.history.put(*_EXTERNAL, [other for other in external if other != source])
    await state.history.remove(PRIVATE, source)
    await state.history.remove("model", source)
    await refresh_choices()


async def _options(source: str) -> dict[str, Any]:
    bundled = any(model["name"] == source for model in state.site.get("models", []))
    options = conversations.site_options()[0] if bundled else {}
    options |= records.table(await records.read("model", source, {}), "load")
    if key := await state.history.get(PRIVATE, source):
        options["api_key"] = key
    return options


async def _load(source: str, options: dict[str, Any]) -> Model:
    global _loaded_options
    async with _lock:
        current = state.model
        if current and not current.closed and (source, options) == (state.source, _loaded_options):
            return current
        notices.withdraw("interrupted")
        state.loading = Loading(source, asyncio.current_task())
        ui.refresh()
        try:
            await _close()
            # Still there at the next start only if the tab dies before the `finally`.
            await records.note(*_LOADING, source)
            model = await llamatab.load(source, on_progress=_progress_drawer(), **options)
            state.model, state.source, _loaded_options = model, source, options
            show_notices()
            await _remember(model, source)
        finally:
            state.loading = None
            ui.refresh()
            await asyncio.shield(records.note(*_LOADING, None))
        return model


def _progress_drawer() -> OnProgress:
    redraw = Throttle(ui.refresh)

    def draw(progress: Progress) -> None:
        if loading := state.loading:
            new_stage = not loading.progress or loading.progress.stage != progress.stage
            loading.progress = progress
            redraw.soon(0 if new_stage else _SECONDS_BETWEEN_DRAWS)

    return draw


def show_notices() -> None:
    """Say which fallbacks the model took, but for those that the user has dismissed before."""
    told = {*_dismissed, *(shown.text for key, shown in state.notices.items() if key != "model")}
    if news := [text for text in (state.model.notices if state.model else []) if text not in told]:
        notices.post("model", "\n".join(news), tone="info", on_dismiss=_dismiss_notices)
    else:
        notices.withdraw("model")


async def _dismiss_notices(_event: Event) -> None:
    _dismissed[:] = dict.fromkeys([*_dismissed, *(state.model.notices if state.model else [])])
    show_notices()
    await records.note(*_DISMISSED, _dismissed)


async def _remember(model: Model, source: str) -> None:
    global _last
    stored = [entry.name for entry in await llamatab.store.available()]
    if model.name in stored and llamatab.source_kind(source).in_store:
        state.source = source = model.name
    elif source not in (external := await state.history.get(*_EXTERNAL, [])):
        await state.history.put(*_EXTERNAL, [*external, source])
    _last = source
    await records.note(*_LAST, source)
    await refresh_choices()


async def _close() -> None:
    if model := state.model:
        state.model = state.source = None
        show_notices()
        await model.close()
