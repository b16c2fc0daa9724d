"""The box for a pasted llama.cpp command."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamatab.errors import LlamatabError

from ...core import fields, models
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event, call
from ...ui.errors import explain
from ...ui.html import Child, Html, h
from . import form, values

if TYPE_CHECKING:
    from llamatab.options.command_line import CommandLine

_DRAFT = "command-line"


class _Outcome:
    applied: CommandLine | None = None
    error: str | None = None


def clear(session: Session) -> None:
    outcome = session.state(_Outcome)
    outcome.applied = outcome.error = None


def view(session: Session) -> Html:
    outcome = session.state(_Outcome)
    box = fields.textarea(
        session,
        _DRAFT,
        id="command-line",
        name="command",
        aria_label="llama.cpp command",
        rows=3,
        class_="mono",
        spellcheck=False,
        placeholder="llama-server -hf owner/repo -c 8192 --temp 0.6",
    )
    hint = "Paste one from a model's page. Its flags become this chat's settings."
    return h.form(
        widgets.field("llama.cpp command", box, hint, error=outcome.error),
        widgets.button("Apply command"),
        outcome.applied and _outcome(session, outcome.applied),
        id="command-form",
        class_="stack",
        on_submit=_apply,
    )


def _outcome(session: Session, command: CommandLine) -> Html:
    labels = [values.OPTIONS[name].label for name in command.load | command.request]
    labels += ["System prompt"] * (command.system is not None)
    return h.div(
        h.p(f"Set: {', '.join(labels)}." if labels else "The command sets no option."),
        command.source and _model_offer(session, command.source),
        bool(command.set_aside)
        and [
            h.p("These have no effect in a browser:"),
            widgets.facts((h.code(flag), reason) for flag, reason in command.set_aside),
        ],
        class_="card stack small",
        role="status",
    )


def _model_offer(session: Session, source: str) -> Child:
    known = {choice.source.casefold(): choice.source for choice in session.choices}
    if ":" not in source and source.casefold() not in known:
        return h.p(f"The model {source} is not on this device. Add its file on the Models page.")
    # A download can be gigabytes, so it waits for a press.
    source = known.get(source.casefold(), source)
    return source != session.source and widgets.button(f"Load {source}", call(_load, source))


async def _apply(session: Session, event: Event) -> None:
    from llamatab.options.command_line import parse_command_line

    outcome = session.state(_Outcome)
    clear(session)
    try:
        command = parse_command_line(event.form["command"])
        values.change(session, command.load | command.request)
    except LlamatabError as error:
        outcome.error = f"{explain(error)} Nothing was changed."
        return
    outcome.applied = command
    session.drafts.set(_DRAFT, None)
    if command.system is not None:
        session.conversation.system = command.system
    await form.save_and_show(session)


async def _load(session: Session, source: str) -> None:
    await models.use(session, source)
