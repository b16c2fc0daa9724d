"""The Tools panel: switch scripts on for this chat, and write new ones."""

from llamatab.errors import LlamatabError, OptionError
from llamatab.history import may_run

from ...chat import turns
from ...core import fields
from ...core.scripts import other_chats
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import NO_REDRAW, Event, call
from ...ui.html import Child, Html, h
from . import scripts
from .scripts import Editor, Shelf

_TEMPLATE = '''def count_letter(word: str, letter: str) -> int:
    """Count how often a letter occurs in a word."""
    return word.lower().count(letter.lower())
'''


def _drafts(key: str | None) -> str:
    """What the keys of a script's drafts begin with."""
    return f"{Shelf.kind}/{key or 'new'}"


def _edits(session: Session, key: str | None) -> list[str]:
    """The keys of the drafts that a script has."""
    keys = (f"{_drafts(key)}/{part}" for part in ("name", "code"))
    return [each for each in keys if each in session.drafts]


async def enter(session: Session) -> None:
    editor, shelf = session.state(Editor), session.state(Shelf)
    await shelf.load(session)
    unfinished = [key for key in (editor.key, None, *shelf) if _edits(session, key)]
    if editor.is_open or unfinished:
        await _show(session, editor.key if editor.is_open else unfinished[0])


def view(session: Session) -> Html:
    return h.div(
        h.p(
            "Python functions that the model may call while it answers. They run in this tab. "
            "Models under a billion parameters seldom call them well.",
            class_="hint",
        ),
        h.ul(
            [_row(session, key) for key in session.state(Shelf)], class_="list lab-list lab-scripts"
        ),
        _editor_view(session)
        if session.state(Editor).is_open
        else widgets.button("Write a tool", call(_open, None), symbol="plus", id="write-tool"),
        class_="stack",
    )


def _row(session: Session, key: str) -> Html:
    shelf = session.state(Shelf)
    name, on = shelf[key]["name"], key in shelf.switched_on(session, session.conversation)
    return h.li(
        widgets.switch(name, on, call(_switch, key)),
        not may_run(shelf[key]) and widgets.badge("Imported: read it first", "warn"),
        bool(_edits(session, key)) and widgets.badge("Not saved", "info"),
        widgets.icon_button("edit", f"Edit {name}", call(_open, key)),
    )


def _editor_view(session: Session) -> Html:
    editor = session.state(Editor)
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
            fields.line(
                session,
                f"{_drafts(editor.key)}/name",
                script.get("name"),
                id="tool-name",
                name="name",
                placeholder="The first function's name",
            ),
            editor.other_users > 0
            and f"It is also on in {other_chats(editor.other_users)}. "
            "A new name or new code applies there too.",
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
            widgets.button("Cancel", _cancel),
            editor.key and script and _delete_button(editor.key),
            class_="row",
        ),
        editor.key and session.state(Shelf).warning(editor.key, call(_delete, editor.key), _keep),
        id=f"tool-editor-{editor.openings}",
        class_="stack",
        on_submit=_save,
    )


def _delete_button(key: str) -> Child:
    label = "Restore the example" if key in scripts.EXAMPLES else "Delete"
    return widgets.button(label, call(_delete, key), kind="quiet", data_one_click=True)


async def _show(session: Session, key: str | None) -> None:
    editor, shelf = session.state(Editor), session.state(Shelf)
    shelf.withdraw_warning()
    editor.other_users = await shelf.count_other_users(session, key) if key else 0
    editor.is_open, editor.key, editor.error = True, key, ""
    match session.drafts.get(f"{_drafts(key)}/code", object()):
        case {"source": str(source), "replacing": str(replacing)}:
            editor.source, editor.replacing = source, replacing
        case _:
            editor.source = editor.replacing = shelf.get(key or "", {}).get("source", _TEMPLATE)
    editor.openings += 1


async def _open(session: Session, key: str | None) -> None:
    await _show(session, key)
    session.page.focus("tool-name")


def _close(session: Session) -> None:
    session.state(Editor).is_open = False
    session.page.focus("write-tool")


def _cancel(session: Session) -> None:
    key = session.state(Editor).key
    _close(session)
    typed = {each: session.drafts.get(each, object()) for each in _edits(session, key)}

    async def undo() -> None:
        for each, value in typed.items():
            session.drafts.set(each, value)
        await _open(session, key)

    _discard(session, key)
    if typed:
        session.page.toast("Discarded your changes", undo=undo)


def _discard(session: Session, key: str | None) -> None:
    for each in _edits(session, key):
        session.drafts.set(each, None)


def _edit(session: Session, event: Event) -> object:
    editor = session.state(Editor)
    editor.source = event.value
    draft = {"source": editor.source, "replacing": editor.replacing}
    session.drafts.set(f"{_drafts(editor.key)}/code", draft)
    return NO_REDRAW


async def _save(session: Session, event: Event) -> None:
    try:
        await turns.occupy(session, _check_and_store(session, event.form["name"].strip()))
    except LlamatabError as error:
        session.state(Editor).error = str(error)


async def _check_and_store(session: Session, name: str) -> None:
    chat, shelf, editor = session.conversation, session.state(Shelf), session.state(Editor)
    key, source, replacing = editor.key, editor.source, editor.replacing
    toolbox = await scripts.load(name or "new", source)
    name = name or next(iter(toolbox.names))
    if any(script["name"] == name for other, script in shelf.items() if other != key):
        raise OptionError(f"There is already a tool named “{name}”. Give this one another name.")
    if key:
        await shelf.change(
            session, key, replacing=replacing, name=name, source=source, approved=True
        )
    saved = key or await shelf.add(session, name, source, approved=True)
    _discard(session, key)
    if editor.key == key and editor.source == source:
        _close(session)
    elif editor.key == key:  # The user typed on while packages loaded.
        editor.key, editor.replacing = saved, source
        _edit(session, Event(value=editor.source))
    await shelf.switch(session, chat, saved, True)


async def _delete(session: Session, key: str) -> None:
    shelf = session.state(Shelf)
    if await shelf.may_delete(session, key):
        name, undo = shelf[key]["name"], await shelf.delete(session, key)
        _close(session)
        session.page.toast(f"{'Reset' if key in shelf else 'Deleted'} “{name}”", undo=undo)


def _keep(session: Session) -> None:
    session.state(Shelf).withdraw_warning()


async def _switch(session: Session, event: Event, key: str) -> None:
    await session.state(Shelf).switch(session, session.conversation, key, event.checked)
