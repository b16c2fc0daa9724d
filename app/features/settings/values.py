"""The options of the chat on screen. Only a set that the library accepts is ever stored."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from llamatab.options import LOAD_OPTIONS, REQUEST_OPTIONS, Option, check_load, check_request

from ...core import chats
from ...core.session import Session
from ...ui import options

Json = dict[str, Any]

OPTIONS = LOAD_OPTIONS | REQUEST_OPTIONS


class Refused(dict[str, str]):
    """By option, why what was typed was not stored."""


def draft_key(session: Session, name: str) -> str:
    """Where the text of an option's field is kept, until it is stored as a value."""
    return f"{session.scope}/option/{name}"


def _forget_typed(session: Session, names: Iterable[str]) -> None:
    for name in names:
        session.state(Refused).pop(name, None)
        session.drafts.set(draft_key(session, name), None)


def stored(session: Session, key: Literal["load", "options"]) -> Json:
    return chats.options_of(session.conversation, key)


def change(session: Session, changes: Mapping[str, Any]) -> None:
    """Set options, or with None unset them. If one does not fit the rest, none changes."""
    load, request = stored(session, "load"), stored(session, "options")
    for name, value in changes.items():
        target = load if name in LOAD_OPTIONS else request
        target[name] = value
        if value is None:
            del target[name]
    if "draft_model" in changes and "draft_model" not in load:
        load = {name: value for name, value in load.items() if not name.startswith("draft_")}
    # Unsetting always works: it is the way out of bad settings that an import brought.
    if any(value is not None for value in changes.values()):
        _check(load, request)
    session.conversation.settings |= {"load": load, "options": request}
    _forget_typed(session, changes)


def replace(session: Session, load: Json, request: Json) -> None:
    _check(load, request)
    session.conversation.settings |= {"load": dict(load), "options": dict(request)}
    _forget_typed(session, OPTIONS)


def _check(load: Json, request: Json) -> None:
    check_load(load)
    check_request(request, call="chat")


def text_of(session: Session, option: Option, current: Json) -> str:
    return session.drafts.get(draft_key(session, option.name), options.text_of(option, current))
