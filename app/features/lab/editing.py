"""What the controls of the Processors panel do."""

from dataclasses import dataclass, field

from llamatab import history
from llamatab.environment import here
from llamatab.errors import FormatError, ProcessorError

from ...chat import turns
from ...chat.view import redraw_all
from ...core import chats, models
from ...core.files import text_of
from ...core.session import Session
from ...ui.actions import Event
from ...ui.page import read_file
from . import jobs, running, templates
from .shelf import MAX_SOURCE_BYTES, Shelf, file_name, model_of


@dataclass
class Editor:
    key: str | None = None
    opened_with: str = ""
    """The text that CodeMirror starts from. From then on, it owns the text."""
    openings: int = 0
    passed: str = ""
    """What the last check found, if it found no fault."""
    wheels: list[str] = field(default_factory=list)


def open_script(session: Session, key: str | None) -> None:
    editor = session.state(Editor)
    editor.key, editor.passed = key, ""
    editor.opened_with = session.state(Shelf)[key]["source"] if key else ""
    editor.openings += 1


async def list_wheels(session: Session) -> None:
    from llamatab.browser import packages

    session.state(Editor).wheels = await packages.kept()


async def forget_wheel(session: Session, wheel: str) -> None:
    from llamatab.browser import packages

    await packages.forget(wheel)
    await list_wheels(session)


async def _switch(session: Session, key: str, on: bool) -> None:
    redraw_all(session)  # Replies offer a comparison only while there is one to make.
    await session.state(Shelf).switch(session, key, on)


async def switch(session: Session, event: Event, key: str) -> None:
    if event.checked and not history.may_run(session.state(Shelf)[key]):
        open_script(session, key)
        session.page.toast(
            "This processor came from a file. Read it and allow it first.", tone="warn"
        )
    else:
        await _switch(session, key, event.checked)


async def move(session: Session, key: str, step: int) -> None:
    keys = session.state(Shelf).switched_on(session, session.conversation)
    place = keys.index(key)
    keys.insert(max(place + step, 0), keys.pop(place))
    session.conversation.settings["processors"] = keys
    await chats.save(session)


async def create(session: Session, event: Event) -> None:
    """A button has no value and starts from the blank; the menu's value names a template."""
    source = templates.source(event.value) if event.value else templates.BLANK
    key = await session.state(Shelf).add(
        session, event.value or "My processor", source, approved=True
    )
    open_script(session, key)
    await _switch(session, key, True)


async def import_files(session: Session, event: Event) -> None:
    for file in event.files:
        _check_size(file.name, file.size)
        source = await text_of(file.name, await read_file(file))
        open_script(
            session,
            await session.state(Shelf).add(
                session, file.name.removesuffix(".py"), source, approved=False
            ),
        )


def _check_size(name: str, size: int) -> None:
    if size > MAX_SOURCE_BYTES:
        raise FormatError(
            f"{name} has {size:,} bytes, and a processor may have {MAX_SOURCE_BYTES:,}. "
            "Put large code or data in a wheel, and name that in a PEP 723 header."
        )


def export(session: Session, key: str) -> None:
    script = session.state(Shelf)[key]
    session.page.save_file(file_name(script), script["source"], "text/x-python")


async def allow(session: Session, key: str, shown: int) -> None:
    # Another tab's import may have replaced the code since it was shown.
    editor = session.state(Editor)
    shelf = session.state(Shelf)
    if shown == editor.openings and shelf[key]["source"] == editor.opened_with:
        await shelf.change(session, key, approved=True)
        await _switch(session, key, True)
    open_script(session, key)


async def edit(session: Session, event: Event, key: str) -> None:
    _check_size("This script", len(event.value.encode()))
    session.state(running.Runs).faults.pop(key, None)
    session.state(Editor).passed = ""
    await session.state(Shelf).change(session, key, source=event.value)


async def rename(session: Session, event: Event, key: str) -> None:
    if name := " ".join(event.value.split()):
        await session.state(Shelf).change(session, key, name=name)


async def delete(session: Session, key: str) -> None:
    shelf = session.state(Shelf)
    script, chat = shelf[key], session.conversation
    on, defaults = shelf.switched_on(session, chat), dict(shelf.defaults)

    async def undo() -> None:
        await shelf.change(session, key, **script)
        for model, keys in defaults.items():
            await shelf.set_defaults(session, model, keys)
        chat.settings["processors"] = on
        await chats.save(session, chat)
        redraw_all(session)
        open_script(session, key)

    open_script(session, None)
    await shelf.remove(session, key)
    if key not in shelf:
        await _switch(session, key, False)
        for model, keys in defaults.items():
            await shelf.set_defaults(session, model, [other for other in keys if other != key])
    session.page.toast(f"{'Reset' if key in shelf else 'Deleted'} “{script['name']}”", undo=undo)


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
    model = await models.for_chat(session)
    loaded = await running.load(session, key, model)
    await here().require("numpy")
    import numpy as np

    from llamatab.processors import Chain

    chain, raw = Chain(loaded.processors), np.linspace(5, -5, len(model.vocab), dtype=np.float32)
    chain.reset()
    scores = chain(np.array(await model.tokenize("Hello"), dtype=np.intc), raw.copy())
    changed, banned = int((scores != raw).sum()), int((scores == -np.inf).sum())
    session.state(Editor).passed = (
        f"It runs. On made-up logits for a first token, it banned {banned:,} "
        f"and adjusted {changed - banned:,} of {len(raw):,}."
    )


async def try_again(session: Session) -> None:
    await turns.regenerate(session, session.conversation.path[-1].id)


def clear_output(session: Session) -> None:
    running.output(session).text = ""
