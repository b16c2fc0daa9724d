"""One control for each row of the option table."""

from collections.abc import Iterable

from llamatab.errors import LlamatabError
from llamatab.options import LOAD_OPTIONS, Group, Option

from ...core import chats
from ...core.fields import typed
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event, call
from ...ui.errors import explain
from ...ui.html import Child, Html, h
from ...ui.options import control, read
from . import values
from .values import Json


def fields(session: Session, options: Iterable[Option], current: Json) -> list[Html]:
    return [_field(session, option, current) for option in options]


def folded(session: Session, group: Group, current: Json) -> Child:
    """The options of a group that are not among the simple ones, behind its title."""
    options = [option for option in group.options if not (option.simple or option.code_only)]
    changed = sum(option.name in current for option in options)
    return bool(options) and h.details(
        h.summary(group.title, " ", changed > 0 and widgets.badge(f"{changed} set", "info")),
        h.div(fields(session, options, current), class_="stack"),
        id=f"options-{options[0].name}",
    )


def _field(session: Session, option: Option, current: Json) -> Html:
    error = session.state(values.Refused).get(option.name)
    model = session.model
    lacking = model and option.name not in {*LOAD_OPTIONS, *model.capabilities.options}
    hint = [
        option.help,
        " ",
        h.code(option.name),
        bool(lacking) and [" ", widgets.badge("Not with the loaded model", "warn")],
    ]
    box = control(
        option,
        values.text_of(session, option, current),
        id=f"option-{option.name}",
        on_input=call(typed, values.draft_key(session, option.name), True),
        on_change=call(_edit, option.name),
        aria_invalid=error is not None or None,
    )
    return widgets.field(option.label, box, hint, error=error)


async def _edit(session: Session, event: Event, name: str) -> None:
    session.drafts.set(values.draft_key(session, name), event.value)
    await store_typed(session, [name])


async def store_typed(session: Session, names: Iterable[str]) -> None:
    """Make values of these fields' drafts. One that is refused stays a draft, with the reason."""
    stored = False
    for name in names:
        if (key := values.draft_key(session, name)) not in session.drafts:
            continue
        try:
            values.change(session, {name: read(values.OPTIONS[name], session.drafts.get(key, ""))})
            stored = True
        except LlamatabError as error:
            session.state(values.Refused)[name] = f"{explain(error)} It is not in effect."
    if stored:
        await chats.save(session)


async def save_and_show(session: Session) -> None:
    """After a change from outside the form, which must replace whatever was typed."""
    current = values.stored(session, "load") | values.stored(session, "options")
    for option in values.OPTIONS.values():
        if not option.code_only:
            session.page.set_value(
                f"option-{option.name}", values.text_of(session, option, current)
            )
    session.page.set_value("system-prompt", session.conversation.system)
    await chats.save(session)
