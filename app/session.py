"""The one loaded model: choosing it, loading it with progress, and remembering it."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING, Any

import llamatab
from llamatab.errors import LlamatabError, ModelError

from . import conversations, notices, screens, ui
from .actions import Event, call
from .state import PRIVATE, Choice, Loading, state

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.conversation import Conversation
    from llamatab.progress import Progress

# Private, so that no imported file can make this device load or contact anything.
_LAST = (PRIVATE, "app:last-model")
_EXTERNAL = (PRIVATE, "app:external-models")
_LOADING = (PRIVATE, "app:loading")
_SECONDS_BETWEEN_DRAWS = 0.2

_lock = asyncio.Lock()
_last: str | None = None
_loaded_options: dict[str, Any] = {}


async def start() -> None:
    """Load the last model again, unless that needs a download or killed the tab last time."""
    global _last
    _last = await state.history.get(*_LAST)
    await refresh_choices()
    if await llamatab.store.space() is None:
        notices.post("storage", llamatab.store.MEMORY_NOTICE)
    if interrupted := await state.history.get(*_LOADING):
        notices.post(
            "interrupted",
            f"The tab closed while {interrupted} was loading, so it was not loaded again. "
            "If the tab crashed, choose a smaller model or a shorter context.",
            button=("Load it", _load_after_all),
        )
    elif (chosen := choice()) and chosen.source == _last and not chosen.needs_download:
        ui.spawn(ensure_model())
    elif any((m.name, m.state) == (_last, "evicted") for m in await llamatab.store.list()):
        notices.post(
            "evicted",
            f"The browser removed {_last} to free space. Download it again to go on using it.",
            button=("Open Models", call(screens.navigate, "models")),
        )


async def _load_after_all(_event: Event) -> None:
    notices.withdraw("interrupted")
    await use(await state.history.get(*_LOADING) or _required_choice(state.conversation).source)


async def refresh_choices() -> None:
    """Ask the store what it has. Sources outside it are offered once they have been used."""
    stored = await llamatab.store.available()
    external = await state.history.get(*_EXTERNAL, [])
    state.choices = [Choice(model.name, model.size, model.state != "ready") for model in stored]
    state.choices += map(Choice, external)
    state.choices_known = True
    ui.refresh()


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
    return await _load(source, await _options(source) | conversation.settings.get("load", {}))


async def use(source: str, **load_options: Any) -> Model:
    """Load a model, and make it the choice for this chat and for new ones."""
    if state.busy:
        raise LlamatabError("A reply is being written. Stop it before you change the model.")
    conversation = state.conversation
    options = await _options(source) | load_options
    model = await _load(source, options | conversation.settings.get("load", {}))
    source = state.source or source
    if key := load_options.pop("api_key", None):
        await state.history.put(PRIVATE, source, key)
    if load_options:
        record = await state.history.get("model", source, {})
        options = record.get("load", {}) | load_options
        await state.history.put("model", source, record | {"load": options})
    conversation.settings["model"] = source
    await conversations.save(conversation)
    return model


async def unload() -> None:
    if state.loading and state.loading.task:
        state.loading.task.cancel()
    async with _lock:
        await _close()


async def forget(source: str) -> None:
    """Stop offering a source that is not in the store, and erase its key."""
    if state.source == source:
        await unload()
    external = await state.history.get(*_EXTERNAL, [])
    await state.history.put(*_EXTERNAL, [other for other in external if other != source])
    await state.history.remove(PRIVATE, source)
    await refresh_choices()


async def _options(source: str) -> dict[str, Any]:
    bundled = any(model["name"] == source for model in state.site.get("models", []))
    options = conversations.site_options()[0] if bundled else {}
    options |= (await state.history.get("model", source, {})).get("load", {})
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
            await state.history.put(*_LOADING, source)
            model = await llamatab.load(source, on_progress=_progress_drawer(), **options)
            _adopt(model, source)
            _loaded_options = options
            await _remember(model, source)
        finally:
            state.loading = None
            ui.refresh()
            await asyncio.shield(state.history.remove(*_LOADING))
        return model


def _progress_drawer() -> Any:
    next_draw = 0.0

    def draw(progress: Progress) -> None:
        nonlocal next_draw
        if loading := state.loading:
            new_stage = not loading.progress or loading.progress.stage != progress.stage
            loading.progress = progress
            if new_stage or time.monotonic() >= next_draw:
                next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS
                ui.refresh()

    return draw


def _adopt(model: Model | None, source: str | None) -> None:
    state.model, state.source = model, source
    notices.withdraw("model")
    shown = {notice.text for notice in state.notices.values()}
    if news := [text for text in (model.notices if model else []) if text not in shown]:
        notices.post("model", "\n".join(news))
    ui.refresh()


async def _remember(model: Model, source: str) -> None:
    global _last
    if any(stored.name == model.name for stored in await llamatab.store.available()):
        state.source = source = model.name
    elif source not in (external := await state.history.get(*_EXTERNAL, [])):
        await state.history.put(*_EXTERNAL, [*external, source])
    _last = source
    await state.history.put(*_LAST, source)
    await refresh_choices()


async def _close() -> None:
    if model := state.model:
        _adopt(None, None)
        await model.close()
