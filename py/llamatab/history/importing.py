"""Reading a file of conversations, and adding what is new in it to a history."""

import asyncio
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

from ..conversation import Conversation
from ..errors import FormatError, OptionError, StorageError
from .branches import StoredBranches
from .code import holds_code, unapproved
from .exporting import SECRET_KIND
from .readers.detect import KNOWN, Item, Transcript, read_file
from .readers.native import Setting
from .storage import History

Source = bytes | bytearray | memoryview | IO[bytes]

# A file that begins with this many bad records is not an export.
_PATIENCE = 1000


@dataclass(frozen=True)
class Problem:
    """A part of a file that was left out."""

    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason.rstrip('.')}."


@dataclass
class Imported:
    """What an import did, in numbers of chats unless the name says otherwise."""

    added: int = 0
    extended: int = 0
    unchanged: int = 0
    records: int = 0
    has_code: bool = False
    """Some Python came with it, and awaits approval."""
    problems: list[Problem] = field(default_factory=list)


def read_export(
    data: Source, *, on_problem: Callable[[Problem], object] | None = None
) -> list[Conversation]:
    """The conversations in a file of any known format, given as bytes or opened in binary mode.

    Each bad record goes to `on_problem`, or else becomes a warning. A file with nothing readable
    in it is a `FormatError`.
    """
    problems: list[Problem] = []
    chats = [_chat(item) for item in _items(data, problems) if not isinstance(item, Setting)]
    for problem in problems:
        if on_problem:
            on_problem(problem)
        else:
            warnings.warn(str(problem), stacklevel=2)
    return chats


async def import_file(
    history: History, data: Source, *, on_progress: Callable[[int, int], object] | None = None
) -> Imported:
    """Add a file's chats and records. It overwrites nothing, so it is safe to stop and to repeat.

    `on_progress` hears how many bytes have been read, and of how many.
    """
    result = Imported()
    known = {summary.id for summary in await history.summaries()}
    branches = StoredBranches(history, known)
    with history.batch():
        for item in _items(data, result.problems, on_progress):
            try:
                if isinstance(item, Setting):
                    await _add_setting(history, item, result)
                elif (chat := _chat(item)).id in known:
                    await _merge_chat(history, chat, result)
                elif isinstance(item, Transcript) and await branches.hold(chat):
                    result.unchanged += 1
                else:
                    await _add_chat(history, chat, result)
                    known.add(chat.id)
            except FormatError as error:
                name = item.key if isinstance(item, Setting) else _chat(item).title
                result.problems.append(Problem(repr(name), str(error)))
            except StorageError as error:
                raise StorageError(
                    f"{error} {result.added:,} chats were imported first. "
                    "Import the file again for the rest."
                ) from error
            await asyncio.sleep(0)
    return result


def _chat(item: Conversation | Transcript) -> Conversation:
    return item.chat if isinstance(item, Transcript) else item


def _items(
    data: Source, problems: list[Problem], on_progress: Callable[[int, int], object] | None = None
) -> Iterator[Item]:
    if isinstance(data, bytes | bytearray | memoryview):
        data = io.BytesIO(data)
    if not isinstance(data, io.BufferedIOBase | io.RawIOBase):
        raise OptionError(
            f"The file was given as a {type(data).__name__}. Give its bytes, or open(path, 'rb')."
        )
    found = False

    def unreadable() -> FormatError:
        cause = f"At {problems[0]}" if problems else "It is empty."
        return FormatError(f"No conversation could be read. {cause} Choose an export of {KNOWN}.")

    def report(place: str, reason: str) -> None:
        problems.append(Problem(place, reason))
        if not found and len(problems) > _PATIENCE:
            raise unreadable()

    for item in read_file(data, report, on_progress or (lambda done, total: None)):
        found = True
        yield item
    if not found:
        raise unreadable()


async def _add_chat(history: History, chat: Conversation, result: Imported) -> None:
    await history.save(chat)
    result.added += 1
    result.has_code |= holds_code(chat.settings)


async def _merge_chat(history: History, chat: Conversation, result: Imported) -> None:
    stored = await history.load(chat.id)
    newer = {
        message.id: message
        for message in chat
        if message.id not in stored or _continues(message.text, stored[message.id].text)
    }
    if not newer:
        result.unchanged += 1
        return
    stored.restore(({message.id: message for message in stored} | newer).values(), stored.leaf)
    await stored.save()
    result.extended += 1


def _continues(text: str, earlier: str) -> bool:
    return len(text) > len(earlier) and text.startswith(earlier)


async def _add_setting(history: History, setting: Setting, result: Imported) -> None:
    if setting.kind == SECRET_KIND:
        raise FormatError("keys and passwords are never imported")
    stored = await history.get(setting.kind, setting.key)
    if stored is None:
        await history.put(setting.kind, setting.key, setting.value)
        result.records += 1
        result.has_code |= holds_code(setting.value)
    elif unapproved(stored) != setting.value:
        raise FormatError(f"you have a different {setting.kind} of this name, and yours was kept")
