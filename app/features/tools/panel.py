"""The Tools panel: switch scripts on for this chat, and write new ones."""

from dataclasses import dataclass

from llamatab.errors import LlamatabError, OptionError
from llamatab.history import may_run

from ...chat import turns
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import NO_REDRAW, Event, call
from ...ui.html import Child, Html, h
from . import scripts
from .scripts import Shelf

_TEMPLATE = '''def count_letter(word: str, letter: str) -> int:
    """Count how often a letter occurs in a word."""
    return word.lower().count(letter.lower())
'''


@dataclass
class _Editor:
    is_open: bool = False
    key: str | None = None
    """None for a script that is not saved yet."""
    source: str = ""
    openings: int = 0
    error: str = ""


async def enter(session: Session) -> None:
    await session.state(Shelf).load(session)


def view(session: Session) -> Html:
    return h.div(
        h.p(
            "Python functions that the model may call while it answers. They run in this tab. "
            "Models under a billion parameters seldom call them well.",
            class_="hint",
        ),
        h.ul([_row(session, key) for key in session.state(Shelf)], class_="list"),
        _editor_view(session)
        if session.state(_Editor).is_open
        else widgets.button("Write a tool", call(_open, None), symbol="plus", id="write-tool"),
        class_="stack",
    )


def _row(session: Session, key: str) -> Html:
    shelf = session.state(Shelf)
    name, on = shelf[key]["name"], key in shelf.switched_on(session, session.conversation)
    return h.li(
        h.div(widgets.switch(name, on, call(_switch, key)), class_="grow"),
        not may_run(shelf[key]) and widgets.badge("Imported: read it first", "warn"),
        widgets.icon_button("edit", f"Edit {name}", call(_open, key)),
        class_="row",
    )


def _editor_view(session: Session) -> Html:
    editor = session.state(_Editor)
    script = session.state(Shelf).get(editor.key or "", {})
    imported = not may_run(script)
    return h.form(
        imported
        and widgets.notice(
            "This code came from an imported file. It can read your chats and use the network. "
            "Allow it only if you understand it.",
            tone="warn",
        ),
        widgets.field(
            "Name",
            h.input(
                id="tool-name",
                name="name",
                value=script.get("name", ""),
                placeholder="The first function's name",
            ),
        ),
        h.div(
            id=f"tool-code-{editor.openings}",
            class_="code-editor",
            data_widget="lab/editor.js",
            data_value=editor.source,
            data_label="Tool code",
            on_input=_edit,
        ),
        h.p(
            "Each public function is a tool. The model reads its name, types and docstring.",
            class_="hint",
        ),
        editor.error and h.p(editor.error, class_="field-error", role="alert"),
        h.div(
            widgets.button("Allow and save" if imported else "Save", kind="primary"),
            widgets.button("Cancel", _close),
            editor.key and script and _delete_button(editor.key, script["name"]),
            class_="row",
        ),
        id=f"tool-editor-{editor.openings}",
        class_="stack",
        on_submit=_save,
    )


def _delete_button(key: str, name: str) -> Child:
    label = "Restore the example" if key in scripts.EXAMPLES else "Delete"
    question = f"Discard your code for {name}?"
    return widgets.button(label, call(_delete, key), kind="quiet", data_confirm=question)


def _open(session: Session, key: str | None) -> None:
    editor = session.state(_Editor)
    editor.is_open, editor.key, editor.error = True, key, ""
    editor.source = session.state(Shelf)[key]["source"] if key else _TEMPLATE
    editor.openings += 1
    session.page.focus("tool-name")


def _close(session: Session) -> None:
    session.state(_Editor).is_open = False
    session.page.focus("write-tool")


def _edit(session: Session, event: Event) -> object:
    session.state(_Editor).source = event.value
    return NO_REDRAW


async def _save(session: Session, event: Event) -> None:
    try:
        await turns.occupy(session, _check_and_store(session, event.form["name"].strip()))
    except LlamatabError as error:
        session.state(_Editor).error = str(error)


async def _check_and_store(session: Session, name: str) -> None:
    shelf, editor = session.state(Shelf), session.state(_Editor)
    key, source = editor.key, editor.source
    toolbox = await scripts.load(name or "new", source)
    name = name or next(iter(toolbox.names))
    if any(script["name"] == name for other, script in shelf.items() if other != key):
        raise OptionError(f"There is already a tool named {name}. Give this one another name.")
    if key:
        await shelf.change(session, key, name=name, source=source, approved=True)
    await shelf.switch(session, key or await shelf.add(session, name, source, approved=True), True)
    _close(session)


async def _delete(session: Session, key: str) -> None:
    await session.state(Shelf).remove(session, key)
    await session.state(Shelf).switch(session, key, False)
    _close(session)


async def _switch(session: Session, event: Event, key: str) -> None:
    await session.state(Shelf).switch(session, key, event.checked)
