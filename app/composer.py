"""The box at the bottom: text, attachments, the model picker, the context meter and Send."""

from llamatab.errors import LlamatabError

from . import chat, conversations, drafts, session, ui
from .core import files
from .state import state
from .ui.actions import NO_REDRAW, Event, call
from .ui.html import Child, Html, h, join
from .ui.widgets import button, icon, icon_button


def submit(event: Event) -> None:
    text = event.form["text"]
    if state.busy or not (text.strip() or state.attachments):
        # The page has already emptied the box.
        ui.command("value", id="message", value=text, replacing="")
        return
    state.conversation.add("user", text.strip("\n"), attachments=state.attachments)
    drafts.keep_text("")
    drafts.keep_attachments([])
    chat.answer()
    ui.focus("message")


def keep_draft(event: Event) -> object:
    drafts.keep_text(event.value)
    return NO_REDRAW


async def attach(event: Event) -> None:
    if event.files and all(file.name.lower().endswith(".gguf") for file in event.files):
        from .models.adding import add_files

        return await add_files(event)
    chosen = session.choice()
    model = state.model if chosen and chosen.source == state.source else None
    for file in event.files:
        try:
            files.check_size(file.name, file.size)
            data = await ui.read_file(file)
            added = await files.attachment(file.name, data, model.capabilities if model else None)
        except LlamatabError as error:
            ui.toast(str(error), tone="error")
        else:
            drafts.keep_attachments([*state.attachments, added])
    ui.focus("message")


def _detach(_event: Event, index: int) -> None:
    drafts.keep_attachments([file for at, file in enumerate(state.attachments) if at != index])
    ui.focus("message")


def stop(_event: Event) -> None:
    chat.stop()
    ui.focus("message")


async def _pick_model(event: Event) -> None:
    state.conversation.settings["model"] = event.value
    await conversations.save()


def attachments_view() -> Html:
    return join(
        h.span(
            h.span(file.name, class_="truncate"),
            icon_button("close", f"Remove {file.name}", call(_detach, index)),
            class_="chip",
        )
        for index, file in enumerate(state.attachments)
    )


def bar_view() -> Html:
    picker = h.input(
        type="file", multiple=True, class_="sr-only", aria_label="Attach files", on_change=attach
    )
    return join(
        h.label(icon("clip"), picker, class_="icon-button", title="Attach files"),
        _model_picker(),
        h.span(class_="grow"),
        _context_meter(),
        button("Stop", stop, symbol="stop", id="stop", data_stop=True)
        if state.busy
        else button("Send", kind="primary", symbol="send", id="send"),
    )


def _model_picker() -> Child:
    if not (chosen := session.choice()):
        return None
    return h.select(
        [
            h.option(choice.source, value=choice.source, selected=choice is chosen)
            for choice in state.choices
        ],
        id="model",
        aria_label="Model",
        disabled=state.busy,
        on_change=_pick_model,
    )


def _context_meter() -> Child:
    if not (window := state.conversation.window) or window.n_ctx <= 0:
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
