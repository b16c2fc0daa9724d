"""The reply's format: a menu of the options that exclude each other, and a box checked as typed."""

import asyncio
import json

from llamatab import shapes
from llamatab.errors import LlamatabError
from llamatab.options import REQUEST_OPTIONS

from ...core import chats
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event, call
from ...ui.html import Child, Html, h
from ...ui.options import read, text_of
from . import values

_EXAMPLES = {
    "json_schema": '{"type": "object", "properties": {"city": {"type": "string"}}}',
    "regex": "[0-9]{3}-[0-9]{4}",
    "choices": "yes\nno\nmaybe",
    "grammar": 'root ::= "yes" | "no"',
}
NAMES = ("response_format", *_EXAMPLES)
_PAUSE_SECONDS = 0.25


class _Verdicts(dict[str, frozenset[str] | LlamatabError]):
    """For the stored format, as JSON: the keywords that are only checked, or what is wrong."""


def _key(session: Session, name: str) -> str:
    return f"{session.scope}/format/{name}"


def _stored(session: Session) -> values.Json:
    options = values.stored(session, "options")
    return {name: options[name] for name in NAMES if name in options}


def _chosen(session: Session) -> str:
    """A format that is not stored, since its box is empty or wrong, is only a draft."""
    return [session.drafts.get(_key(session, "kind"), ""), *_stored(session)][-1]


def _text(session: Session, name: str) -> str:
    """As it was typed, unless a preset or a command has set something else since."""
    option, stored = REQUEST_OPTIONS[name], _stored(session)
    typed = session.drafts.get(_key(session, name), "")
    if name not in stored or _reading(name, typed) == stored[name]:
        return typed
    return text_of(option, stored)


def _reading(name: str, text: str) -> object:
    try:
        return read(REQUEST_OPTIONS[name], text, "This")
    except LlamatabError as error:
        return error


def view(session: Session) -> Html:
    chosen = _chosen(session)
    labels = {"": "Free text"} | {name: REQUEST_OPTIONS[name].label for name in NAMES}
    menu = h.select(
        [h.option(label, value=name, selected=name == chosen) for name, label in labels.items()],
        id="reply-format",
        aria_label="Reply format",
        on_change=_choose,
    )
    hint = REQUEST_OPTIONS[chosen].help if chosen in NAMES else None
    return h.div(
        widgets.field("Reply format", menu, hint),
        chosen in _EXAMPLES and _box(session, chosen),
        class_="stack",
    )


def _box(session: Session, name: str) -> Html:
    text = _text(session, name)
    verdict = session.state(_Verdicts).get(json.dumps(_stored(session)))
    error, status = None, None
    if isinstance(unread := _reading(name, text), LlamatabError):
        error = f"{unread} It is not in effect."
    elif isinstance(verdict, LlamatabError):
        error = str(verdict)
    elif verdict is not None:
        status = _status(session, name, verdict)
    box = h.textarea(
        text,
        id=f"option-{name}",
        rows=2 if name == "regex" else 5,
        class_="mono",
        placeholder=_EXAMPLES[name],
        spellcheck=False,
        autocapitalize="off",
        aria_label=REQUEST_OPTIONS[name].label,
        aria_invalid=error is not None or None,
        on_input=call(_type, name),
    )
    return widgets.field(REQUEST_OPTIONS[name].label, box, status, error=error)


def _status(session: Session, name: str, checked: frozenset[str]) -> Child:
    if session.model and "grammar" not in session.model.capabilities.options:
        if name == "grammar":
            return widgets.badge("Not with the loaded model", "warn")
        effect = "This server's reply is checked before it is shown."
    elif checked:
        listed = ", ".join(sorted(checked))
        effect = f"The reply is shown once it is whole, since {listed} can only be checked then."
    else:
        effect = "The model can write nothing else."
    return [widgets.badge("Valid", "ok"), " ", effect]


async def _choose(session: Session, event: Event) -> None:
    if (before := _chosen(session)) in _EXAMPLES:
        session.drafts.set(_key(session, before), _text(session, before) or None)
    name = event.value
    await _use(session, name, _text(session, name) if name in _EXAMPLES else "json_object")


async def _type(session: Session, event: Event, name: str) -> None:
    session.drafts.set(_key(session, name), event.value or None)
    await _use(session, name, event.value)


async def _use(session: Session, name: str, text: str) -> None:
    """Stored before the slower check, so that a message sent at once already has its format."""
    value = _reading(name, text) if name else None
    usable = value is not None and not isinstance(value, LlamatabError)
    values.change(session, dict.fromkeys(NAMES))
    session.drafts.set(_key(session, "kind"), name if name and not usable else None)
    if usable:
        values.change(session, {name: value})
    await chats.save(session)
    await review(session)


async def review(session: Session) -> None:
    """Compile the stored format, once it has stayed the same for a moment."""
    if not (stored := _stored(session)):
        return
    await asyncio.sleep(_PAUSE_SECONDS)
    if stored == _stored(session):
        verdicts = session.state(_Verdicts)
        verdicts.clear()
        try:
            verdicts[json.dumps(stored)] = await shapes.check(**stored)
        except LlamatabError as error:
            verdicts[json.dumps(stored)] = error
