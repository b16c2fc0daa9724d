"""What the composer holds for each chat, kept across reloads."""

from dataclasses import asdict

from llamatab.conversation import Attachment

from . import ui
from .state import state

_TEXT, _FILES = "draft", "draft-files"
_BLANK_KEY = "new"

_key: str | None = None
_unwritten: dict[tuple[str, str], object] = {}


def follow(chat_id: str | None) -> None:
    """From now on the composer belongs to this chat, or with `None` to the blank one."""
    global _key
    _key = chat_id or _BLANK_KEY


async def switch(chat_id: str | None) -> None:
    """Fill the composer with a chat's draft."""
    key = chat_id or _BLANK_KEY
    text = _unwritten.get((_TEXT, key), await state.history.get(_TEXT, key))
    files = await state.history.get(_FILES, key, [])
    # At start-up, what was typed while Python booted is newer than anything stored.
    ui.command("value", id="message", value=text or "", only_if_empty=_key is None)
    state.attachments = [Attachment(**file) for file in files]
    follow(chat_id)


def keep_text(text: str) -> None:
    _keep(_TEXT, text)


def keep_attachments(attachments: list[Attachment]) -> None:
    state.attachments = attachments
    _keep(_FILES, [asdict(attachment) for attachment in attachments])


async def discard(chat_id: str) -> None:
    for kind in (_TEXT, _FILES):
        await state.history.remove(kind, chat_id)


def _keep(kind: str, value: object) -> None:
    writing = bool(_unwritten)
    _unwritten[kind, _key or _BLANK_KEY] = value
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
