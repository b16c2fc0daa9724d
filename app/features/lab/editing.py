"""What the controls of the Processors panel do."""

import re
import sys
from contextlib import suppress

from llamatab import history
from llamatab.conversation import Conversation
from llamatab.environment import here
from llamatab.errors import FormatError, ProcessorError
from llamatab.formats.sizes import format_size

from ...chat import turns
from ...chat.view import redraw_all
from ...core import chats
from ...core.files import text_of
from ...core.session import Session
from ...ui.actions import Event
from ...ui.page import read_file
from . import jobs, running, templates
from .shelf import Editor, Shelf, file_name, model_of

_MAX_FILE_BYTES = 200_000


async def open_script(session: Session, key: str | None) -> None:
    editor, shelf = session.state(Editor), session.state(Shelf)
    shelf.withdraw_warning()
    count = await shelf.count_other_users(session, key) if key else 0
    editor.show(key, shelf[key]["source"] if key and key in shelf else "")
    editor.other_users = count


async def list_wheels(session: Session) -> None:
    if sys.platform == "emscripten":
        from llamatab.browser import packages

        session.state(Editor).wheels = await packages.kept()


async def forget_wheel(session: Session, wheel: str) -> None:
    from llamatab.browser import packages

    await packages.forget(wheel)
    await list_wheels(session)


async def _switch(session: Session, chat: Conversation, key: str, on: bool) -> None:
    redraw_all(session)  # Replies offer a comparison only while there is one to make.
    await session.state(Shelf).switch(session, chat, key, on)


async def switch(session: Session, event: Event, key: str) -> None:
    if event.checked and not history.may_run(session.state(Shelf)[key]):
        await open_script(session, key)
        session.page.toast(
            "This processor came from a file. Read it and allow it first.", tone="warn"
        )
    else:
        await _switch(session, session.conversation, key, event.checked)


async def move(session: Session, key: str, step: int) -> None:
    keys = session.state(Shelf).switched_on(session, session.conversation)
    place = keys.index(key)
    keys.insert(max(place + step, 0), keys.pop(place))
    session.conversation.settings["processors"] = keys
    await chats.save(session)


async def create(session: Session, event: Event) -> None:
    """A button has no value and starts from the blank; the menu's value names a template."""
    chat = session.conversation
    source = templates.source(event.value) if event.value else templates.BLANK
    key = await session.state(Shelf).add(
        session, event.value or "My processor", source, approved=True
    )
    await open_script(session, key)
    await _switch(session, chat, key, True)


async def import_files(session: Session, event: Event) -> None:
    for file in event.files:
        if file.size > _MAX_FILE_BYTES:
            raise FormatError(
                f"{file.name} is {format_size(file.size)}, and a processor's file can be "
                f"{format_size(_MAX_FILE_BYTES)} at most. "
                "Put large code or data in a wheel, and name that in a PEP 723 header."
            )
        source = await text_of(file.name, await read_file(file))
        name = re.sub(r"(?i)\.py$", "", file.name)
        key = await session.state(Shelf).add(session, name, source, approved=False)
        await open_script(session, key)


def export(session: Session, key: str) -> None:
    script = session.state(Shelf)[key]
    session.page.save_file(file_name(script), script["source"], "text/x-python")


async def allow(session: Session, key: str, shown: int) -> None:
    # Another tab's import may have replaced the code since it was shown.
    editor = session.state(Editor)
    shelf = session.state(Shelf)
    if shown == editor.openings:
        chat, read = session.conversation, editor.opened_with
        await shelf.change(session, key, replacing=read, source=read, approved=True)
        await _switch(session, chat, key, True)
    await open_script(session, key)


async def edit(session: Session, event: Event, key: str, opening: int) -> None:
    editor = session.state(Editor)
    replacing = editor.texts.pop(opening, "")
    editor.texts[opening], editor.passed = event.value, ""
    if opening != editor.openings and key == editor.key:  # Typed just as it followed another tab.
        editor.show(key, event.value)
    session.state(running.Runs).faults.pop(key, None)
    editor.unsaved_edits += 1
    try:
        await session.state(Shelf).change(session, key, replacing=replacing, source=event.value)
    finally:
        editor.unsaved_edits -= 1


async def rename(session: Session, event: Event, key: str) -> None:
    if name := " ".join(event.value.split()):
        await session.state(Shelf).change(session, key, name=name)


async def delete(session: Session, key: str) -> None:
    shelf = session.state(Shelf)
    if not await shelf.may_delete(session, key):
        return
    name, restore = shelf[key]["name"], await shelf.delete(session, key)

    async def undo() -> None:
        await restore()
        redraw_all(session)
        await open_script(session, key)

    redraw_all(session)
    await open_script(session, None)
    session.page.toast(f"{'Reset' if key in shelf else 'Deleted'} “{name}”", undo=undo)


def keep(session: Session) -> None:
    session.state(Shelf).withdraw_warning()


async def keep_as_defaults(session: Session) -> None:
    shelf = session.state(Shelf)
    chosen = session.conversation
    await shelf.set_defaults(session, model_of(session, chosen), shelf.switched_on(session, chosen))


async def check(session: Session, key: str) -> None:
    """Start the script, and give it one token's worth of made-up logits."""
    session.state(Editor).passed = ""
    await jobs.run(session, "check", _check(session, key))
    await list_wheels(session)


async def _check(session: Session, key: str) -> None:
    try:
        await _run_once(session, key)
    except ProcessorError as error:
        running.note_failure(session, error)


async def _run_once(session: Session, key: str) -> None:
    model = await running.local_model(session, "run processors")
    loaded = await running.load(session, key, model)
    await here().require("numpy")
    import numpy as np

    from llamatab.processors import Rewind
    from llamatab.processors.chain import Link

    processors = [Link(each) for each in loaded.processors]
    criteria = [Link(each, "stopping criterion") for each in loaded.criteria]
    ids = np.array(await model.tokenize("Hello"), dtype=np.intc)
    raw = np.linspace(5, -5, len(model.vocab), dtype=np.float32)
    scores = raw.copy()
    for link in processors + criteria:
        link.notify("reset")
    stops = [await link.says_stop_async(ids, raw.copy()) for link in criteria]
    for link in processors:
        await link.apply_async(ids, scores)
    for link in processors + criteria:
        with suppress(Rewind):
            link.notify("accept", int(scores.argmax()))
    changed, banned = int((scores != raw).sum()), int((scores == -np.inf).sum())
    deeds = [
        processors and f"banned {banned:,} and adjusted {changed - banned:,} of {len(raw):,}",
        criteria and ("stopped the reply" if any(stops) else "let the reply go on"),
    ]
    did = ", and ".join(deed for deed in deeds if deed)
    session.state(Editor).passed = f"It runs. On made-up logits for a first token, it {did}."


async def try_again(session: Session) -> None:
    await turns.regenerate(session, session.conversation.path[-1].id)


def clear_output(session: Session) -> None:
    running.output(session).text = ""
