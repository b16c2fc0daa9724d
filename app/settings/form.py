"""One control for each row of the option table."""

from collections.abc import Iterable

from llamatab.errors import LlamatabError
from llamatab.options import LOAD_OPTIONS, Group, Option
from llamatab.options.kinds import Choice, Structure, Switch, Text

from .. import conversations, ui
from ..state import state
from ..ui import widgets
from ..ui.actions import Event, call
from ..ui.html import Child, Html, h
from . import values
from .values import Json


def fields(options: Iterable[Option], current: Json) -> list[Html]:
    return [_field(option, current) for option in options]


def folded(group: Group, current: Json) -> Child:
    """The options of a group that are not among the simple ones, behind its title."""
    options = [option for option in group.options if not (option.simple or option.code_only)]
    changed = sum(option.name in current for option in options)
    return bool(options) and h.details(
        h.summary(group.title, " ", changed > 0 and widgets.badge(f"{changed} set", "info")),
        h.div(fields(options, current), class_="stack"),
        id=f"options-{options[0].name}",
    )


def _field(option: Option, current: Json) -> Html:
    error = values.refused[option.name][1] if option.name in values.refused else None
    model = state.model
    lacking = model and option.name not in {*LOAD_OPTIONS, *model.capabilities.options}
    hint = [
        option.help,
        " ",
        h.code(option.name),
        bool(lacking) and [" ", widgets.badge("Not with the loaded model", "warn")],
    ]
    control = _control(option, values.text_of(option, current), invalid=error is not None)
    return widgets.field(option.label, control, hint, error=error)


def _control(option: Option, text: str, *, invalid: bool) -> Html:
    kind = option.kind
    common: Json = {
        "id": f"option-{option.name}",
        "on_change": call(_edit, option.name),
        "aria_invalid": invalid or None,
    }
    choices = ("on", "off") if isinstance(kind, Switch) else ()
    offered = kind.choices if isinstance(kind, Choice | Structure) else choices
    if offered and text in ("", *offered):
        return h.select(
            h.option(f"Default ({option.default})" if option.default else "Default", value=""),
            [h.option(choice, value=choice, selected=choice == text) for choice in offered],
            **common,
        )
    common |= {"spellcheck": False, "autocomplete": "off", "autocapitalize": "off"}
    if isinstance(kind, Structure):
        example = f"such as {kind.example}"
        return h.textarea(text, rows=2, class_="mono", placeholder=example, **common)
    if isinstance(kind, Text) and kind.multiline:
        return h.textarea(text, rows=4, class_="mono", placeholder=option.default, **common)
    return h.input(value=text, placeholder=option.default, **common)


async def _edit(event: Event, name: str) -> None:
    option, text = values.OPTIONS[name], event.value
    try:
        values.change({name: option.read(text, option.label) if text.strip() else None})
    except LlamatabError as error:
        values.refused[name] = text, f"{error} It is not in effect."
    else:
        await conversations.save()


async def save_and_show() -> None:
    """After a change from outside the form, which must replace whatever was typed."""
    current = values.stored("load") | values.stored("options")
    for option in values.OPTIONS.values():
        if not option.code_only:
            ui.set_value(f"option-{option.name}", values.text_of(option, current))
    ui.set_value("system-prompt", state.conversation.system)
    await conversations.save()
