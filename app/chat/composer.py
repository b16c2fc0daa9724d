"""The box at the bottom: text, attachments, the model picker, the context meter and Send."""

from ..core import models
from ..core.feature import features
from ..core.session import Choice, Session
from ..ui.actions import NO_REDRAW, Event
from ..ui.html import Child, Html, h, join
from ..ui.widgets import button, icon
from . import attachments, turns


class _Box:
    text: str | None = None
    """What the box holds, as far as Python has heard. None until it is first filled."""


def keep_draft(session: Session, event: Event) -> object:
    session.state(_Box).text = event.value
    session.drafts.set(session.scope, event.value or None)
    return NO_REDRAW


async def read_drafts(session: Session) -> None:
    await session.drafts.read()
    show_draft(session)


def show_draft(session: Session) -> None:
    """Fill the box with the open chat's draft, unless the user types first."""
    box, text = session.state(_Box), session.drafts.get(session.scope, "")
    if text != (box.text or ""):
        # The box takes typing before Python has started, and that is added to the draft.
        first = box.text is None
        session.page.command("value", id="message", value=text, replacing=box.text or "", add=first)
        box.text = text


def submit(session: Session, event: Event) -> None:
    text, files = event.form["text"], attachments.held(session)
    if session.busy or attachments.is_reading(session) or not (text.strip() or files):
        # The page has already emptied the box.
        session.page.command("value", id="message", value=text, replacing="", add=True)
        return
    models.confirm_choice(session)
    session.conversation.add("user", text.strip("\n"), attachments=files)
    keep_draft(session, Event())
    attachments.hold(session, [])
    turns.answer(session)
    session.page.focus("message")


async def attach(session: Session, event: Event) -> None:
    for feature in features(session):
        if await feature.take_files(session, event):
            return
    session.page.focus("message")
    await attachments.add(session, list(event.files))


async def _pick_model(session: Session, event: Event) -> None:
    await models.pick(session, event.value)


def bar_view(session: Session) -> Html:
    picker = h.input(
        type="file", multiple=True, class_="sr-only", aria_label="Attach files", on_change=attach
    )
    reading = attachments.is_reading(session)
    return join(
        h.label(icon("clip"), picker, class_="icon-button", title="Attach files"),
        _model_picker(session),
        h.span(class_="grow"),
        _context_meter(session),
        button("Stop", turns.stop, symbol="stop", id="stop", data_stop=True, data_one_click=True)
        if session.busy
        else button(
            "Send", kind="primary", symbol="send", id="send", disabled=reading, data_one_click=True
        ),
    )


def _model_picker(session: Session) -> Child:
    chosen = models.choice(session)
    choices = list(dict.fromkeys([*session.choices, *filter(None, [chosen])]))
    return bool(choices) and h.select(
        not chosen and h.option("Choose a model", value="", selected=True, disabled=True),
        [h.option(_label(each), value=each.source, selected=each == chosen) for each in choices],
        id="model",
        aria_label="Model",
        disabled=session.busy,
        on_change=_pick_model,
    )


def _label(choice: Choice) -> str:
    return choice.label + " (server)" * choice.leaves_device + " (missing)" * choice.missing


def _context_meter(session: Session) -> Child:
    if not (window := session.conversation.window) or window.n_ctx <= 0:
        return None
    used = min(window.tokens, window.n_ctx)
    words = f"{used:,} of {window.n_ctx:,} tokens"
    return h.span(
        h.span(f"{used:,} / {window.n_ctx:,}"),
        class_="context",
        css_vars={"used": round(used / window.n_ctx, 3)},
        title=f"Context used: {words}",
        role="meter",
        aria_label="Context used",
        aria_valuenow=used,
        aria_valuemin=0,
        aria_valuemax=window.n_ctx,
        aria_valuetext=words,
    )
