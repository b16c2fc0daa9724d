"""The box for a pasted llama.cpp command."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamatab.errors import LlamatabError

from .. import session
from ..state import state
from ..ui import widgets
from ..ui.actions import Event, call
from ..ui.html import Child, Html, h
from . import form, values

if TYPE_CHECKING:
    from llamatab.options.command_line import CommandLine

_applied: CommandLine | None = None
_error: str | None = None


def clear() -> None:
    global _applied, _error
    _applied = _error = None


def view() -> Html:
    box = h.textarea(
        id="command-line",
        name="command",
        rows=3,
        class_="mono",
        spellcheck=False,
        placeholder="llama-server -hf owner/repo -c 8192 --temp 0.6",
    )
    hint = "Paste one from a model's page. Its flags become this chat's settings."
    return h.form(
        widgets.field("llama.cpp command", box, hint, error=_error),
        widgets.button("Apply command"),
        _applied and _outcome(_applied),
        id="command-form",
        class_="stack",
        on_submit=_apply,
    )


def _outcome(command: CommandLine) -> Html:
    labels = [values.OPTIONS[name].label for name in command.load | command.request]
    labels += ["System prompt"] * (command.system is not None)
    return h.div(
        h.p(f"Set: {', '.join(labels)}." if labels else "The command sets no option."),
        command.source and _model_offer(command.source),
        bool(command.set_aside)
        and [
            h.p("These have no effect in a browser:"),
            widgets.facts((h.code(flag), reason) for flag, reason in command.set_aside),
        ],
        class_="card stack small",
        role="status",
    )


def _model_offer(source: str) -> Child:
    known = {choice.source.casefold(): choice.source for choice in state.choices}
    if ":" not in source and source.casefold() not in known:
        return h.p(f"The model {source} is not on this device. Add its file on the Models page.")
    # A download can be gigabytes, so it waits for a press.
    source = known.get(source.casefold(), source)
    return source != state.source and widgets.button(f"Load {source}", call(_load, source))


async def _apply(event: Event) -> None:
    from llamatab.options.command_line import parse_command_line

    global _applied, _error
    clear()
    try:
        command = parse_command_line(event.form["command"])
        values.change(command.load | command.request)
    except LlamatabError as error:
        _error = f"{error} Nothing was changed."
        return
    _applied = command
    if command.system is not None:
        state.conversation.system = command.system
    await form.save_and_show()


async def _load(_event: Event, source: str) -> None:
    await session.use(source)
