"""What the composer holds for each chat, kept across reloads."""

from dataclasses import asdict

from llamatab.conversation import Attachment

from . import records, ui
from .state import state

_TEXT, _FILES = "draft", "draft-files"
_BLANK_KEY = "new"

_key = _BLANK_KEY
_text = ""
_unwritten: dict[tuple[str, str], object] = {}


def follow(chat_id: str | None) -> None:
    """From now on the composer belongs to this chat, or with `None` to the blank one."""
    global _key
    _key = chat_id or _BLANK_KEY


async def switch(chat_id: str | None) -> None:
    """Fill the composer with a chat's draft, unless the user types first."""
    global _text
    follow(chat_id)
    key, before, state.attachments = _key, _text, []
    text = str(_unwritten.get((_TEXT, key), await records.read(_TEXT, key, "")))
    files: list[object] = await records.read(_FILES, key, [])
    if key == _key:
        ui.command("value", id="message", value=text, replacing=before)
        _text = text if _text == before else _text
        state.attachments = [file for record in files if (file := _attachment(record))]


def _attachment(record: object) -> Attachment | None:
    match record:
        case {
            "kind": "text" | "image" | "audio" as kind,
            "data": str(data),
            "name": str(name),
            "media_type": str(media_type),
        }:
            return Attachment(kind=kind, data=data, name=name, media_type=media_type)
    return None


def keep_text(text: str) -> None:
    global _text
    _text = text
    _keep(_TEXT, text)


def keep_attachments(attachments: list[Attachment]) -> None:
    state.attachments = attachments
    _keep(_FILES, [asdict(attachment) for attachment in attachments])


async def discard(chat_id: str) -> dict[str, object]:
    """Erase a chat's draft, and return it for `restore`."""
    draft: dict[str, object] = {}
    for kind, nothing in ((_TEXT, ""), (_FILES, [])):
        draft[kind] = await records.read(kind, chat_id, nothing)
        await state.history.remove(kind, chat_id)
    return draft


async def restore(chat_id: str, draft: dict[str, object]) -> None:
    for kind, value in draft.items():
        if value:
            await state.history.put(kind, chat_id, value)


def _keep(kind: str, value: object) -> None:
    writing = bool(_unwritten)
    _unwritten[kind, _key] = value
    if not writing:
        ui.spawn(_write(), redraw=False)


async def _write() -> None:
    """One write at a time, so that fast typing stores only its newest text."""
    try:
        while _unwritten:
            place, value = next(iter(_unwritten.items()))
            await (state.history.put(*place, value) if value else state.history.remove(*place))
            if _unwritten[place] is value:
                del _unwritten[place]
    finally:
        _unwritten.clear()
