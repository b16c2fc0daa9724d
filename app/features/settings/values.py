"""The options of the chat on screen. Only a set that the library accepts is ever stored."""

from collections.abc import Mapping
from typing import Any

from llamatab.options import LOAD_OPTIONS, REQUEST_OPTIONS, Option, check_load, check_request

from ...core import records
from ...core.session import Session
from ...ui import options

Json = dict[str, Any]

OPTIONS = LOAD_OPTIONS | REQUEST_OPTIONS


class Refused(dict[str, tuple[str, str]]):
    """By option: what was typed, and why it was not stored."""


def stored(session: Session, key: str) -> Json:
    """The chat's "load" or "options", under the table's names where a publisher used others."""
    table = LOAD_OPTIONS if key == "load" else REQUEST_OPTIONS
    names = {alias: option.name for option in table.values() for alias in option.aliases.split()}
    given = records.table(session.conversation.settings, key)
    return {names.get(name, name): value for name, value in given.items()}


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
    for name in changes:
        session.state(Refused).pop(name, None)


def replace(session: Session, load: Json, request: Json) -> None:
    _check(load, request)
    session.conversation.settings |= {"load": dict(load), "options": dict(request)}
    session.state(Refused).clear()


def _check(load: Json, request: Json) -> None:
    check_load(load)
    check_request(request, call="chat")


def text_of(session: Session, option: Option, current: Json) -> str:
    refused = session.state(Refused).get(option.name)
    return refused[0] if refused else options.text_of(option, current)
