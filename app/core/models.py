"""The one loaded model: which one a chat uses, loading it with progress, and remembering it."""

from __future__ import annotations

import asyncio
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import llamatab
from llamatab.errors import LlamatabError, ModelError

from ..ui.actions import call
from ..ui.errors import with_labels
from ..ui.throttle import Throttle
from . import chats, places, records
from .feature import features
from .records import PRIVATE
from .session import Choice, Loading, Notice, Session

if TYPE_CHECKING:
    from collections.abc import AsyncIterator

    from llamatab import Model
    from llamatab.benchmark import Comparison
    from llamatab.conversation import Conversation
    from llamatab.progress import OnProgress, Progress
    from llamatab.store import StoredModel

# Private, so that no imported file can make this device load or contact anything.
_LAST = (PRIVATE, "app:last-model")
_EXTERNAL = (PRIVATE, "app:external-models")
_LOADING = (PRIVATE, "app:loading")
_DISMISSED = (PRIVATE, "app:dismissed-notices")
_SECONDS_BETWEEN_DRAWS = 0.2


class _Models:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.last = ""
        """The model on this device that answered last."""
        self.arriving: list[str] = []
        """Sources that the user has chosen, and that are not offered until they have loaded."""
        self.options: dict[str, Any] = {}
        """What the loaded model was loaded with."""
        self.left_out: list[str] = []
        """The labels of the load options that did not apply to it."""
        self.dismissed: list[str] = []
        self.may_have_crashed = True


def rule_out_crash(session: Session) -> None:
    """The page reports, ahead of `start`, that the last one was reloaded or closed."""
    session.state(_Models).may_have_crashed = False


async def start(session: Session) -> None:
    """Load the last model again, unless that needs a download or killed the tab last time."""
    models = session.state(_Models)
    await refresh_choices(session)
    models.dismissed = await records.read(session, *_DISMISSED, list[str]())
    stored = await llamatab.store.list()
    if await llamatab.store.space() is None:
        session.notify("storage", Notice(llamatab.store.MEMORY_NOTICE))
    if session.loading or session.model or any(model.in_other_tab for model in stored):
        return  # The mark of a load is then no sign of a crash.
    interrupted = await records.read(session, *_LOADING, "")
    if interrupted and not models.may_have_crashed:
        await records.note(session, *_LOADING, None)
    chosen = choice(session)
    if interrupted and models.may_have_crashed:
        text = (
            f"The tab ended suddenly while {interrupted} was loading, so it was not loaded again. "
            "If memory ran out, choose a smaller model or a shorter context."
        )
        session.notify("interrupted", Notice(text, button=("Load it", call(load, interrupted))))
    elif chosen and chosen.source == models.last and is_at_hand(chosen):
        session.page.spawn(for_chat(session))
    elif any((model.name, model.state) == (models.last, "evicted") for model in stored):
        text = f"The browser removed {models.last} to free space. Download it again to use it."
        session.notify(
            "evicted", Notice(text, button=places.link(session, "models", "Open Models"))
        )


async def refresh_choices(session: Session) -> None:
    """Ask the store what it has. Sources outside it are offered once they have been used."""
    models = session.state(_Models)
    stored = await llamatab.store.available()
    models.last = models.last or await records.read(session, *_LAST, "")
    offered = {choice.source: choice for choice in (_offer(m) for m in stored if m.can_chat)}
    offered |= {source: Choice(source) for source in await _external(session)}
    session.choices, session.choices_known = list(offered.values()), True
    session.page.refresh()


async def _external(session: Session) -> list[str]:
    return await records.read(session, *_EXTERNAL, [])


def _offer(model: StoredModel) -> Choice:
    # A site may link to models that never pass through the store.
    if model.source and not (kind := llamatab.source_kind(model.source)).in_store:
        return Choice(model.source, needs_download=kind.local)
    return Choice(model.name, model.size, model.state != "ready")


def is_at_hand(chosen: Choice) -> bool:
    """Whether loading it neither downloads nor sends anything."""
    return not (chosen.needs_download or chosen.missing or chosen.leaves_device)


def choice(session: Session, conversation: Conversation | None = None) -> Choice | None:
    """The model that a chat names. One that names none gets the last one used on this device."""
    chat, models = conversation or session.conversation, session.state(_Models)
    offered = {offer.source: offer for offer in session.choices}
    if isinstance(named := chat.settings.get("model"), str) and named:
        missing = session.choices_known and named not in models.arriving
        return offered.get(named) or Choice(named, missing=missing)
    local = {source: offer for source, offer in offered.items() if not offer.leaves_device}
    if local or chat.leaf is not None:
        return local.get(models.last) or next(iter(local.values()), None)
    # A publisher may offer nothing but a server. An empty chat shows that, with its warning.
    published = (model.get("source") for model in session.site.get("models", []))
    return next((offered[source] for source in published if source in offered), None)


async def is_text_only(session: Session, source: str) -> bool:
    """Whether it is known, without loading a model, that it has no projector in the open chat."""
    options = await _options(session, source) | records.table(session.conversation.settings, "load")
    found = [model for model in await llamatab.store.available() if model.name == source]
    return not options.get("mmproj") and any(model.takes_media is False for model in found)


def confirm_choice(session: Session) -> None:
    """A message is being sent, so the model on show in the picker is this chat's from now on."""
    if chosen := choice(session):
        session.conversation.settings["model"] = chosen.source


async def for_chat(session: Session, conversation: Conversation | None = None) -> Model:
    """The chat's model, loaded with the chat's options.

    This is the gate: a chat's text goes to no model but the one that this returns, and that is
    a server only if the chat itself names it.
    """
    chat = conversation or session.conversation
    async with session.state(_Models).lock:  # A choice that is still loading goes first.
        chosen = choice(session, chat)
        if not (session.choices_known and chosen and is_at_hand(chosen)):
            await refresh_choices(session)  # Another tab may have added or forgotten it.
            chosen = choice(session, chat)
        if chosen is None or (chosen.leaves_device and chat.settings.get("model") != chosen.source):
            advice = "Choose one below." if session.choices else "Add one on the Models page."
            raise ModelError(f"This chat has no model yet. {advice}")
        if chosen.missing:
            raise ModelError(describe_missing(chosen))
        options = await _options(session, chosen.source) | records.table(chat.settings, "load")
        model = await _load(session, chosen.source, options)
        await _remember_as_last(session)
        return model


def describe_missing(chosen: Choice) -> str:
    if chosen.leaves_device:
        return (
            f"This chat uses the server {chosen.label}, which this browser is not connected to. "
            "Connect to it, or choose another model below."
        )
    return (
        f"This chat uses {chosen.label}, which is not on this device. "
        "Add it, or choose another model below."
    )


def left_out(session: Session) -> list[str]:
    return session.state(_Models).left_out


async def load(session: Session, source: str) -> Model:
    """Load a model for work that is no chat's. No chat's choice changes."""
    async with session.state(_Models).lock:
        return await _load(session, source, await _options(session, source))


async def compare_devices(session: Session, source: str) -> Comparison:
    """Benchmark a model with its own options. No model is loaded afterwards."""
    async with session.state(_Models).lock, _loading(session, source) as draw:
        options = await _options(session, source)
        return await llamatab.compare_devices(source, on_progress=draw, **options)


async def pick(session: Session, source: str) -> None:
    """Make a model the open chat's. It loads with the next message."""
    session.conversation.settings["model"] = source
    session.failures.pop(session.conversation.id, None)
    await chats.save(session)


async def use(session: Session, source: str, **load_options: Any) -> Model:
    """Make a model the open chat's at once, and load it.

    `load_options` are remembered with it. `None` erases one that was remembered before.
    """
    if session.busy:
        raise LlamatabError("A reply is being written. Stop it before you change the model.")
    chat, models = session.conversation, session.state(_Models)
    before, leaf = chat.settings.get("model"), chat.leaf
    chat.settings["model"] = source
    session.failures.pop(chat.id, None)
    models.arriving.append(source)
    try:
        async with models.lock:
            await chats.save(session, chat)
            options = _without_none(await _options(session, source) | load_options)
            model = await _load(session, source, options | records.table(chat.settings, "load"))
            name = session.source or source  # An address has become the name of a stored model.
            if chat.settings.get("model") == source:
                chat.settings["model"] = name
            await _remember_options(session, name, load_options)
            await _remember_as_last(session)
            return model
    except BaseException:
        # A chat never falls back to a server, nor once a message waits for the new model.
        unused = chat.settings.get("model") == source and chat.leaf == leaf and not session.busy
        if unused and llamatab.source_kind(before).local:
            chat.settings["model"] = before
        raise
    finally:
        models.arriving.remove(source)
        await asyncio.shield(chats.save(session, chat))


async def unload(session: Session) -> None:
    if session.loading and session.loading.task:
        session.loading.task.cancel()
    async with session.state(_Models).lock:
        await _close(session)


async def forget(session: Session, source: str) -> None:
    """Stop offering a source that is not in the store, and erase its key and options."""
    if session.source == source:
        await unload(session)
    others = [other for other in await _external(session) if other != source]
    await session.history.keep_record(*_EXTERNAL, others)
    await session.history.keep_record(PRIVATE, source, None)
    await session.history.keep_record("model", source, None)
    await refresh_choices(session)


def _without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


async def _options(session: Session, source: str) -> dict[str, Any]:
    bundled = any(model["name"] == source for model in session.site.get("models", []))
    options = chats.site_options(session)[0] if bundled else {}
    options |= records.table(await records.read(session, "model", source, {}), "load")
    if key := await session.history.get(PRIVATE, source):
        options["api_key"] = key
    return options


async def _remember_options(session: Session, source: str, options: dict[str, Any]) -> None:
    if "api_key" in options:
        await session.history.keep_record(PRIVATE, source, options.pop("api_key"))
    if options:
        record: dict[str, Any] = await records.read(session, "model", source, {})
        kept = _without_none(records.table(record, "load") | options)
        await session.history.keep_record("model", source, record | {"load": kept})


async def _remember_as_last(session: Session) -> None:
    models, source = session.state(_Models), session.source
    if source and source != models.last and llamatab.source_kind(source).local:
        models.last = source
        await records.note(session, *_LAST, source)


async def _load(session: Session, source: str, options: dict[str, Any]) -> Model:
    """The caller holds the lock."""
    models, current = session.state(_Models), session.model
    options, models.left_out = llamatab.options.applicable(options, source=source)
    if current and not current.closed and (source, options) == (session.source, models.options):
        return current
    async with _loading(session, source) as draw:
        model = await llamatab.load(source, on_progress=draw, **options)
        session.model, session.source, models.options = model, source, options
        show_notices(session)
        await _add_to_choices(session, model, source)
    for feature in features(session):
        feature.after_load(session, model)
    return model


@asynccontextmanager
async def _loading(session: Session, source: str) -> AsyncIterator[OnProgress]:
    """Close the loaded model, and show the progress of another. The caller holds the lock."""
    session.notify("interrupted", None)
    session.loading = Loading(source, asyncio.current_task())
    try:
        await _close(session)
        # Still there at the next start only if the tab dies before the `finally`.
        await records.note(session, *_LOADING, source)
        yield _progress_drawer(session)
    finally:
        session.loading = None
        session.page.refresh()
        await asyncio.shield(records.note(session, *_LOADING, None))


async def _add_to_choices(session: Session, model: Model, source: str) -> None:
    stored = [entry.name for entry in await llamatab.store.available()]
    if model.name in stored and llamatab.source_kind(source).in_store:
        session.source = model.name
    elif source not in (external := await _external(session)):
        await session.history.keep_record(*_EXTERNAL, [*external, source])
    await refresh_choices(session)


def _progress_drawer(session: Session) -> OnProgress:
    redraw = Throttle(session.page.refresh)

    def draw(progress: Progress) -> None:
        if loading := session.loading:
            new_stage = not loading.progress or loading.progress.stage != progress.stage
            loading.progress = progress
            redraw.soon(0 if new_stage else _SECONDS_BETWEEN_DRAWS)

    return draw


async def _close(session: Session) -> None:
    if model := session.model:
        session.model = session.source = None
        show_notices(session)
        await model.close()


def show_notices(session: Session) -> None:
    """Say which fallbacks the model took, but for those that the user has dismissed before."""
    told = {shown.text for key, shown in session.notices.items() if key != "model"}
    told.update(session.state(_Models).dismissed)
    news = [text for text in (session.model.notices if session.model else []) if text not in told]
    notice = Notice(with_labels("\n".join(news)), "info", on_dismiss=_dismiss_notices)
    session.notify("model", notice if news else None)


async def _dismiss_notices(session: Session) -> None:
    models, shown = session.state(_Models), session.model.notices if session.model else []
    models.dismissed = list(dict.fromkeys([*models.dismissed, *shown]))
    show_notices(session)
    await records.note(session, *_DISMISSED, models.dismissed)
