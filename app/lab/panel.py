"""The Processors panel: the list, the editor and what scripts print."""

from llamatab import history

from ..state import state
from ..ui import widgets
from ..ui.actions import call
from ..ui.html import Child, Html, h
from . import editing, exploring, jobs, running, shelf, templates
from .editing import editor


async def enter() -> None:
    await shelf.load()
    await exploring.load_preference()
    await editing.list_wheels()
    present = [key for key in shelf.switched_on(state.conversation) if key in shelf.scripts]
    running.note_failure(state.failures.get(state.conversation.id))
    failed = (key for key in present if key in running.errors)
    key = next(failed, editor.key if editor.key in shelf.scripts else next(iter(present), None))
    editing.open_script(None, key)


def view() -> Html:
    running.note_failure(state.failures.get(state.conversation.id))
    on = shelf.switched_on(state.conversation)
    off = sorted(shelf.scripts.keys() - set(on), key=lambda key: shelf.scripts[key]["name"].lower())
    return h.div(
        h.ul([_row(key, on) for key in on + off], class_="list lab-list")
        if on or off
        else widgets.empty(
            "No processors yet",
            "A processor is a Python function that edits the model's scores before each token.",
        ),
        _starters(),
        editor.key in shelf.scripts and _editor(str(editor.key)),
        _output(),
        _preferences(on),
        id="lab",
        class_="stack",
        on_drop=editing.import_files,
    )


def _row(key: str, on: list[str]) -> Html:
    script = shelf.scripts.get(key)
    name = script["name"] if script else "A processor that is not in this browser"
    is_open = key == editor.key
    return h.li(
        widgets.switch(name, key in on, call(editing.switch, key)),
        script and not history.may_run(script) and widgets.badge("Not allowed yet", "warn"),
        key in running.errors and widgets.badge("Error", "error"),
        shelf.is_from_site(key) and widgets.badge("From this site"),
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


def _starters() -> Html:
    return h.div(
        widgets.button("New processor", editing.create, symbol="plus"),
        h.select(
            h.option("From a template…", value="", selected=True, disabled=True),
            [h.option(name, value=name) for name in templates.NAMES],
            aria_label="Template",
            on_change=editing.create,
            # A new element after each choice, so that the menu shows its prompt again.
            id=f"lab-template-{editor.openings}",
        ),
        widgets.file_button("Import", editing.import_files, accept=".py,text/x-python"),
        class_="row",
    )


def _editor(key: str) -> Html:
    script = shelf.scripts[key]
    allowed = history.may_run(script)
    error = running.errors.get(key)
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
                "Undo your changes" if shelf.is_from_site(key) else "Delete this processor",
                call(editing.delete, key),
            ),
            class_="row",
        ),
        h.div(
            id=f"lab-code-{editor.openings}",
            class_="code-editor",
            data_widget="lab/editor.js",
            data_value=editor.opened_with,
            data_label="Processor code",
            data_error_line=running.error_line(key),
            data_read_only=not allowed,
            on_input=call(editing.edit, key),
        ),
        _try_buttons(key) if allowed else _consent(key),
        error and h.pre(error, class_="output lab-error", role="alert"),
        editor.passed and widgets.notice(editor.passed, tone="ok"),
        id=f"lab-editor-{editor.openings}",
        class_="stack",
        aria_label="Editor",
    )


def _consent(key: str) -> Html:
    return widgets.notice(
        "This code came from a file and has not run. Once allowed, it can read all your chats "
        "and reach the network. Read it to the end first.",
        widgets.button("Allow and switch on", call(editing.allow, key, editor.openings)),
        tone="warn",
    )


def _try_buttons(key: str) -> Html:
    path = state.conversation.path
    can_retry = bool(path) and path[-1].role == "assistant"
    return h.div(
        can_retry
        and widgets.button(
            "Answer again", editing.try_again, kind="primary", symbol="refresh", disabled=state.busy
        ),
        jobs.stop_button("check")
        if jobs.is_running("check")
        else widgets.button("Check", call(editing.check, key), symbol="play", disabled=state.busy),
        h.span("Saved as you type. Esc, Tab leaves the editor.", class_="hint"),
        class_="row",
    )


def _output() -> Child:
    return running.output.text and h.section(
        h.div(
            h.h3("Output"),
            widgets.button("Clear", editing.clear_output, kind="quiet"),
            class_="spread",
        ),
        h.div(h.pre(running.output.text), class_="output lab-scroll", tabindex=0),
        aria_label="Output",
    )


def _preferences(on: list[str]) -> Html:
    model = shelf.model_of(state.conversation)
    return h.div(
        widgets.switch(
            "Record tokens for every reply", exploring.records_all(), exploring.set_recording
        ),
        h.p("Replies that have processors are always recorded.", class_="hint"),
        bool(model)
        and on != shelf.defaults.get(model, [])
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
