"""What the controls of the Processors panel do."""

import codecs
from dataclasses import dataclass, field

from llamatab import history
from llamatab.errors import FormatError, ProcessorError

from .. import chat, conversations, session, thread, ui
from ..state import state
from ..ui.actions import Event, call
from . import jobs, running, shelf, templates


@dataclass
class _Editor:
    key: str | None = None
    opened_with: str = ""
    """The text that CodeMirror starts from. From then on, it owns the text."""
    openings: int = 0
    passed: str = ""
    """What the last check found, if it found no fault."""
    wheels: list[str] = field(default_factory=list)


editor = _Editor()


def open_script(_event: Event | None, key: str | None) -> None:
    editor.key, editor.passed = key, ""
    editor.opened_with = shelf.scripts[key]["source"] if key else ""
    editor.openings += 1


async def list_wheels() -> None:
    from llamatab.browser import packages

    editor.wheels = await packages.kept()


async def forget_wheel(_event: Event, wheel: str) -> None:
    from llamatab.browser import packages

    await packages.forget(wheel)
    await list_wheels()


async def _use(keys: list[str]) -> None:
    if bool(keys) != bool(shelf.switched_on(state.conversation)):
        thread.redraw_all()  # Replies offer a comparison only while there is one to make.
    state.conversation.settings["processors"] = keys
    await conversations.save()


async def _switch(key: str, on: bool) -> None:
    others = [other for other in shelf.switched_on(state.conversation) if other != key]
    await _use([*others, key] if on else others)


async def switch(event: Event, key: str) -> None:
    if event.checked and not history.may_run(shelf.scripts[key]):
        open_script(None, key)
        ui.toast("This processor came from a file. Read it and allow it first.", tone="warn")
    else:
        await _switch(key, event.checked)


async def move(_event: Event, key: str, step: int) -> None:
    keys = shelf.switched_on(state.conversation)
    place = keys.index(key)
    keys.insert(max(place + step, 0), keys.pop(place))
    await _use(keys)


async def create(event: Event) -> None:
    """A button has no value and starts from the blank; the menu's value names a template."""
    source = templates.source(event.value) if event.value else templates.BLANK
    key = await shelf.add(event.value or "My processor", source, approved=True)
    open_script(None, key)
    await _switch(key, True)


async def import_files(event: Event) -> None:
    for file in event.files:
        _check_size(file.name, file.size)
        source = decode(file.name, await ui.read_file(file))
        open_script(None, await shelf.add(file.name.removesuffix(".py"), source, approved=False))


def decode(name: str, data: bytes) -> str:
    """Python source as Python reads it, or as Windows PowerShell writes it."""
    from importlib.util import decode_source

    try:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16").encode()
        source = decode_source(data)
    except (SyntaxError, UnicodeError, LookupError):
        source = "\0"
    if "\0" in source or not source.strip():
        raise FormatError(f"{name} holds no Python source. Choose a .py file saved as UTF-8.")
    return source


def _check_size(name: str, size: int) -> None:
    if size > shelf.MAX_SOURCE_BYTES:
        raise FormatError(
            f"{name} has {size:,} bytes, and a processor may have {shelf.MAX_SOURCE_BYTES:,}. "
            "Put large code or data in a wheel, and name that in a PEP 723 header."
        )


def export(_event: Event, key: str) -> None:
    script = shelf.scripts[key]
    ui.save_file(shelf.file_name(script), script["source"], "text/x-python")


async def allow(_event: Event, key: str, shown: int) -> None:
    # Another tab's import may have replaced the code since it was shown.
    if shown == editor.openings and shelf.scripts[key]["source"] == editor.opened_with:
        await shelf.change(key, approved=True)
        await _switch(key, True)
    open_script(None, key)


async def edit(event: Event, key: str) -> None:
    _check_size("This script", len(event.value.encode()))
    running.errors.pop(key, None)
    editor.passed = ""
    await shelf.change(key, source=event.value)


async def rename(event: Event, key: str) -> None:
    if name := " ".join(event.value.split()):
        await shelf.change(key, name=name)


async def delete(_event: Event, key: str) -> None:
    script = shelf.scripts[key]
    open_script(None, None)
    await shelf.remove(key)
    if key not in shelf.scripts:
        await _switch(key, False)
        for model, keys in list(shelf.defaults.items()):
            await shelf.set_defaults(model, [other for other in keys if other != key])
    undo = ("Undo", call(restore, key, script))
    ui.toast(f"{'Reset' if key in shelf.scripts else 'Deleted'} “{script['name']}”", button=undo)


async def restore(_event: Event, key: str, script: shelf.Script) -> None:
    await shelf.change(key, **script)
    open_script(None, key)


async def keep_as_defaults(_event: Event) -> None:
    chosen = state.conversation
    await shelf.set_defaults(shelf.model_of(chosen), shelf.switched_on(chosen))


async def check(_event: Event, key: str) -> None:
    """Start the script, and give it one token's worth of made-up logits."""
    editor.passed = ""
    await jobs.run("check", _check(key))
    await list_wheels()


async def _check(key: str) -> None:
    try:
        await _run_once(key)
    except ProcessorError as error:
        running.errors.setdefault(key, str(error))


async def _run_once(key: str) -> None:
    from llamatab.browser import assets

    model = await session.ensure_model()
    loaded = await running.load(key, model)
    await assets.require("numpy")
    import numpy as np

    from llamatab.processors import Chain

    chain, raw = Chain(loaded.processors), np.linspace(5, -5, len(model.vocab), dtype=np.float32)
    chain.reset()
    scores = chain(np.array(await model.tokenize("Hello"), dtype=np.intc), raw.copy())
    changed, banned = int((scores != raw).sum()), int((scores == -np.inf).sum())
    editor.passed = (
        f"It runs. On made-up logits for a first token, it banned {banned:,} "
        f"and adjusted {changed - banned:,} of {len(raw):,}."
    )


async def try_again(_event: Event) -> None:
    await chat.regenerate(state.conversation.path[-1].id)


def clear_output(_event: Event) -> None:
    running.output.text = ""
