"""Deleting a model: what depends on it, and all that goes with it."""

from collections.abc import AsyncIterator
from typing import Any

from llamatab import store
from llamatab.errors import OptionError
from llamatab.formats.sizes import format_size
from llamatab.options import LOAD_OPTIONS

from ...core import chats, models, records
from ...core.session import Session
from . import benchmark

# The load options that name another stored file, and what that file then is.
_ROLES = {"draft_model": "the draft model", "mmproj": "the projector", "lora": "an adapter"}
_KEPT_BY_MODEL = ("model", "default-processors")
_WITH_LOAD_OPTIONS = {"model": "{}", "preset": "the preset “{}”"}
_MOST_NAMED = 3


class _Users(dict[str, list[str]]):
    """By a model's name, what it is to others, such as "the draft model of Large"."""


async def find_users(session: Session) -> None:
    users: dict[str, list[str]] = {}
    async for holder, load in _all_load_options(session):
        for option, role in _ROLES.items():
            for name, _ in _named(load, option):
                users.setdefault(name, []).append(f"{role} of {holder}")
    session.state(_Users).clear()
    session.state(_Users).update(users)


def question(session: Session, entry: store.StoredModel) -> str | None:
    """What to ask before deleting, unless nothing would be lost."""
    asked = f"Remove {entry.name} ({format_size(entry.stored)}) and its settings from this device?"
    if not (users := session.state(_Users).get(entry.name)):
        return asked if entry.stored else None
    more = f", and {len(users) - _MOST_NAMED} more" if len(users) > _MOST_NAMED else ""
    uses = ", and ".join(users[:_MOST_NAMED]) + more
    return f"{entry.name} is {uses}, which will go on without it. {asked}"


async def delete(session: Session, name: str) -> None:
    if session.source == name:
        await models.unload(session)
    await store.delete(name)
    for kind in _KEPT_BY_MODEL:
        await session.history.keep_record(kind, name, None)
    await benchmark.forget(session, name)
    for kind in _WITH_LOAD_OPTIONS:
        for key, record in (await session.history.all(kind)).items():
            if isinstance(record, dict) and _drop(record, name):
                await session.history.keep_record(kind, key, record)
    stored = await session.history.chat_settings()
    named = [await chats.find(session, key) for key in stored if _drop(stored[key], name)]
    for chat in dict.fromkeys([session.blank, *chats.in_memory(session), *named]):
        if _drop(chat.settings, name):
            await chats.save(session, chat)


async def _all_load_options(session: Session) -> AsyncIterator[tuple[str, dict[str, Any]]]:
    for kind, title in _WITH_LOAD_OPTIONS.items():
        for key, record in (await session.history.all(kind)).items():
            if isinstance(record, dict):
                yield title.format(key), records.table(record, "load")
    yield "the new chat", records.table(session.blank.settings, "load")
    titles = {summary.id: summary.title for summary in session.summaries}
    for key, settings in (await session.history.chat_settings()).items():
        yield f"the chat “{titles.get(key) or 'Untitled'}”", records.table(settings, "load")


def _drop(holder: dict[str, Any], name: str) -> bool:
    """Take a model out of the load options in `holder`. False if they do not name it."""
    load = records.table(holder, "load")
    naming = [option for option in _ROLES if name in dict(_named(load, option))]
    for option in naming:
        others = [list(pair) for pair in _named(load, option) if pair[0] != name]
        load[option] = others
        holder["load"] = {key: value for key, value in load.items() if key not in naming or value}
    return bool(naming)


def _named(load: dict[str, Any], option: str) -> list[tuple[str, float]]:
    """The files that an option names, each with its scale if it is an adapter."""
    try:
        value = LOAD_OPTIONS[option].check(load[option]) if load.get(option) else None
    except OptionError:
        return []  # An import can put anything there.
    return [(value, 1.0)] if isinstance(value, str) else value or []
