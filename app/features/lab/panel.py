"""The Processors panel: the list, the editor and what scripts print."""

from llamatab import history

from ...core import places
from ...core.scripts import other_chats
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Child, Html, h
from . import editing, exploring, jobs, running, templates
from .shelf import Editor, Shelf, model_of


async def enter(session: Session) -> None:
    editor = session.state(Editor)
    shelf = session.state(Shelf)
    await shelf.load(session)
    await exploring.load_preference(session)
    await editing.list_wheels(session)
    present = [key for key in shelf.switched_on(session, session.conversation) if key in shelf]
    failed = (key for key in present if key in session.state(running.Runs).faults)
    key = next(failed, editor.key if editor.key in shelf else next(iter(present), None))
    await editing.open_script(session, key)


def view(session: Session) -> Html:
    editor = session.state(Editor)
    shelf = session.state(Shelf)
    on = shelf.switched_on(session, session.conversation)
    off = sorted(shelf.keys() - set(on), key=lambda key: shelf[key]["name"].lower())
    return h.div(
        h.ul([_row(session, key, on) for key in on + off], class_="list lab-list lab-scripts")
        if on or off
        else widgets.empty(
            "No processors yet",
            "A processor is a Python function that edits the model's scores before each token.",
        ),
        _starters(session),
        editor.key in shelf and _editor(session, str(editor.key)),
        _output(session),
        _preferences(session, on),
        id="lab",
        class_="stack",
        on_drop=editing.import_files,
    )


def _row(session: Session, key: str, on: list[str]) -> Html:
    shelf = session.state(Shelf)
    script = shelf.get(key)
    name = script["name"] if script else "A processor that is not in this browser"
    is_open = key == session.state(Editor).key
    return h.li(
        widgets.switch(name, key in on, call(editing.switch, key)),
        script and not history.may_run(script) and widgets.badge("Not allowed yet", "warn"),
        key in session.state(running.Runs).faults and widgets.badge("Error", "error"),
        key in shelf.built_in(session) and widgets.badge("From this site"),
        key in on
        and len(on) > 1
        and [
            widgets.icon_button(
                symbol,
                f"Run {name} {word}",
                call(editing.move, key, step),
                aria_disabled=key == end,
            )
            for symbol, word, step, end in (
                ("up", "earlier", -1, on[0]),
                ("down", "later", 1, on[-1]),
            )
        ],
        script is not None
        and widgets.icon_button(
            "code",
            f"Edit {name}",
            call(editing.open_script, None if is_open else key),
            aria_expanded=is_open,
        ),
        id=f"lab-row-{key.encode().hex()}",
    )


def _starters(session: Session) -> Html:
    return h.div(
        widgets.button("New processor", editing.create, symbol="plus"),
        h.select(
            h.option("From a template…", value="", selected=True, disabled=True),
            [h.option(name, value=name) for name in templates.NAMES],
            aria_label="Template",
            on_change=editing.create,
            # A new element after each choice, so that the menu shows its prompt again.
            id=f"lab-template-{session.state(Editor).openings}",
        ),
        widgets.file_button("Import", editing.import_files),
        class_="row",
    )


def _editor(session: Session, key: str) -> Html:
    editor = session.state(Editor)
    shelf = session.state(Shelf)
    script = shelf[key]
    allowed = history.may_run(script)
    error = session.state(running.Runs).faults.get(key)
    return h.section(
        h.div(
            h.input(
                value=script["name"],
                aria_label="Processor name",
                maxlength=60,
                on_input=call(editing.rename, key),
            ),
            widgets.icon_button("download", "Export as a .py file", call(editing.export, key)),
            widgets.icon_button(
                "trash",
                "Undo your changes" if key in shelf.built_in(session) else "Delete this processor",
                call(editing.delete, key),
                data_one_click=True,  # A second press would answer the warning.
            ),
            class_="row",
        ),
        shelf.warning(key, call(editing.delete, key), editing.keep)
        or (
            editor.other_users > 0
            and h.p(
                f"It is also on in {other_chats(editor.other_users)}. "
                "A new name or new code applies there too.",
                class_="hint",
            )
        ),
        h.div(
            id=f"lab-code-{editor.openings}-{allowed}",
            class_="code-editor",
            data_widget="lab/editor.js",
            data_value=editor.opened_with,
            data_label="Processor code",
            data_error_line=error.line if error else 0,
            data_read_only=not allowed,
            on_input=call(editing.edit, key, editor.openings),
        ),
        _try_buttons(session, key) if allowed else _consent(session, key),
        error and h.pre(error.text, class_="output lab-error", role="alert"),
        editor.passed and widgets.notice(editor.passed, tone="ok"),
        id=f"lab-editor-{editor.openings}",
        class_="stack",
        aria_label="Editor",
    )


def _consent(session: Session, key: str) -> Html:
    return widgets.notice(
        "This code came from a file and has not run. Once allowed, it can read all your chats "
        "and reach the network. Read it to the end first.",
        widgets.button(
            "Allow and switch on", call(editing.allow, key, session.state(Editor).openings)
        ),
        tone="warn",
    )


def _try_buttons(session: Session, key: str) -> Html:
    path = session.conversation.path
    can_retry = bool(path) and path[-1].role == "assistant"
    return h.div(
        can_retry
        and widgets.button(
            "Answer again",
            editing.try_again,
            kind="primary",
            symbol="refresh",
            disabled=session.busy,
        ),
        jobs.stop_button("check")
        if jobs.is_running(session, "check")
        else widgets.button(
            "Check", call(editing.check, key), symbol="play", disabled=session.busy
        ),
        widgets.button("Share", call(places.go, "share"), symbol="share"),
        h.span("Saved as you type. Esc, Tab leaves the editor.", class_="hint"),
        class_="row",
    )


def _output(session: Session) -> Child:
    return running.output(session).text and h.section(
        h.div(
            h.h3("Output"),
            widgets.button("Clear", editing.clear_output, kind="quiet"),
            class_="spread",
        ),
        h.div(h.pre(running.output(session).text), class_="output lab-scroll", tabindex=0),
        aria_label="Output",
    )


def _preferences(session: Session, on: list[str]) -> Html:
    editor = session.state(Editor)
    model = model_of(session, session.conversation)
    return h.div(
        widgets.switch(
            "Record tokens for every reply",
            session.state(exploring.Explorer).records_all is True,
            exploring.set_recording,
        ),
        h.p("Replies that have processors or a format are always recorded.", class_="hint"),
        bool(model)
        and on != session.state(Shelf).defaults.get(model, [])
        and widgets.button("Make this the model's default", editing.keep_as_defaults),
        bool(editor.wheels)
        and h.details(
            h.summary(f"Packages kept for offline use ({len(editor.wheels)})"),
            h.ul([_wheel(wheel) for wheel in editor.wheels], class_="list lab-list"),
        ),
        class_="stack lab-preferences",
    )


def _wheel(wheel: str) -> Html:
    label = " ".join(wheel.split("-")[:2])
    remove = widgets.icon_button("trash", f"Remove {label}", call(editing.forget_wheel, wheel))
    return h.li(h.span(label, class_="grow mono"), remove)
