"""The Tools panel: switch scripts on for this chat, and write new ones."""

from llamatab.errors import LlamatabError, OptionError
from llamatab.history import may_run

from .. import chat, conversations, ui
from ..state import state
from ..ui import widgets
from ..ui.actions import NO_REDRAW, Event, call
from ..ui.html import Child, Html, h
from . import scripts

_TEMPLATE = '''def count_letter(word: str, letter: str) -> int:
    """Count how often a letter occurs in a word."""
    return word.lower().count(letter.lower())
'''


class _Editor:
    def __init__(self, name: str | None, source: str, opening: int) -> None:
        self.name = name
        """None for a script that is not saved yet."""
        self.opened_with = self.source = source
        self.opening = opening
        self.error = ""


_scripts: dict[str, scripts.Script] = {}
_editor: _Editor | None = None
_openings = 0


async def enter() -> None:
    global _scripts
    _scripts = await scripts.all_scripts()


def view() -> Html:
    return h.div(
        h.p(
            "Python functions that the model may call while it answers. They run in this tab. "
            "Models under a billion parameters seldom call them well.",
            class_="hint",
        ),
        h.ul(map(_row, _scripts), class_="list"),
        _editor_view(_editor)
        if _editor
        else widgets.button("Write a tool", call(_open, None), symbol="plus", id="write-tool"),
        class_="stack",
    )


def _row(name: str) -> Html:
    on = name in scripts.switched_on(state.conversation)
    return h.li(
        h.div(widgets.switch(name, on, call(_switch, name)), class_="grow"),
        not may_run(_scripts[name]) and widgets.badge("Imported: read it first", "warn"),
        widgets.icon_button("edit", f"Edit {name}", call(_open, name)),
        class_="row",
    )


def _editor_view(editor: _Editor) -> Html:
    imported = editor.name in _scripts and not may_run(_scripts[editor.name or ""])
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
                value=editor.name or "",
                placeholder="The first function's name",
            ),
        ),
        h.div(
            id=f"tool-code-{editor.opening}",
            class_="code-editor",
            data_widget="lab/editor.js",
            data_value=editor.opened_with,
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
            _delete_button(editor.name),
            class_="row",
        ),
        id=f"tool-editor-{editor.opening}",
        class_="stack",
        on_submit=_save,
    )


def _delete_button(name: str | None) -> Child:
    label = "Restore the example" if name in scripts.EXAMPLES else "Delete"
    question = f"Discard your code for {name}?"
    return name and widgets.button(label, call(_delete, name), kind="quiet", data_confirm=question)


def _open(_event: Event, name: str | None) -> None:
    global _editor, _openings
    _openings += 1
    _editor = _Editor(name, _scripts[name]["source"] if name else _TEMPLATE, _openings)
    ui.focus("tool-name")


def _close(_event: Event) -> None:
    global _editor
    _editor = None
    ui.focus("write-tool")


def _edit(event: Event) -> object:
    if _editor:
        _editor.source = event.value
    return NO_REDRAW


async def _save(event: Event) -> None:
    if editor := _editor:
        try:
            await chat.occupy(_check_and_store(editor, event.form["name"].strip()))
        except LlamatabError as error:
            editor.error = str(error)


async def _check_and_store(editor: _Editor, name: str) -> None:
    functions = scripts.function_names(await scripts.load(name or "new", editor.source))
    name = name or editor.name or functions[0]
    if name != editor.name and name in _scripts:
        raise OptionError(f"There is already a tool named {name}. Give this one another name.")
    await state.history.put(scripts.KIND, name, {"source": editor.source})
    if editor.name not in (None, name):
        await _remove(editor.name or "")
    await enter()
    await _switch(Event(checked=True), name)
    _close(Event())


async def _delete(event: Event, name: str) -> None:
    await _remove(name)
    await enter()
    _close(event)


async def _remove(name: str) -> None:
    await state.history.remove(scripts.KIND, name)
    await _switch(Event(checked=False), name)


async def _switch(event: Event, name: str) -> None:
    others = [other for other in scripts.switched_on(state.conversation) if other != name]
    state.conversation.settings["tools"] = [*others, name] if event.checked else others
    await conversations.save()
