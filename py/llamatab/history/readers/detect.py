"""Telling the formats apart by their content."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from ...conversation import Conversation
from ...conversation.message import Json
from ...errors import FormatError
from ...formats.scanner import Record, Report, Scanner
from ...formats.sizes import format_size
from . import archives, chatgpt, linear, llamacpp, native
from .draft import Draft
from .native import Setting

MAX_JSON_BYTES = 2_000_000_000
KNOWN = "llamatab, OpenAI, ShareGPT, ChatGPT or llama.cpp's web UI"


@dataclass(frozen=True)
class Transcript:
    """A chat from a format without ids, so only its words can tell whether it is stored."""

    chat: Conversation


Item = Conversation | Transcript | Setting
Advance = Callable[[int, int], object]


def read_file(file: IO[bytes], report: Report, advance: Advance) -> Iterator[Item]:
    """`advance` hears how many bytes of JSON have been read, and of how many."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    zipped = file.read(2) == b"PK"
    file.seek(0)
    if zipped:
        yield from _read_zip(file, report, advance)
        return
    _check_size(size)
    for item in _read_json(file, report):
        advance(file.tell(), size)
        yield item


def _read_zip(file: IO[bytes], report: Report, advance: Advance) -> Iterator[Item]:
    members = archives.json_members(file, report)
    if not members:
        raise FormatError(f"This ZIP holds no .json or .jsonl file. Choose an export of {KNOWN}.")
    done, total = 0, sum(member.file_size for _, member in members)
    _check_size(total)
    for archive, member in members:
        with archives.reporting(member, report), archive.open(member) as unpacked:
            for item in _read_json(unpacked, _within(member.filename, report)):
                advance(done + unpacked.tell(), total)
                yield item
        done += member.file_size


def _check_size(size: int) -> None:
    if size > MAX_JSON_BYTES:
        raise FormatError(
            f"This file holds {format_size(size)} of JSON, and the limit is "
            f"{format_size(MAX_JSON_BYTES)}. Split it, and import the parts."
        )


def _within(outer: str, report: Report) -> Report:
    return lambda place, reason: report(f"{outer}, {place}", reason)


def _read_json(file: IO[bytes], report: Report) -> Iterator[Item]:
    for record in _gathered(Scanner(file, report)):
        try:
            yield _read(record.value, Draft(_within(record.place, report)))
        except FormatError as error:
            report(record.place, str(error))


def _gathered(records: Iterable[Record]) -> Iterator[Record]:
    """Join the records that make one conversation: a session and its lines, or bare messages."""
    run: Record | None = None
    messages: list[object] = []
    for record in records:
        heading: Json | None = None
        more = [record.value]
        continues = run is not None and record.array == run.array
        match record.value:
            case {"type": "session"}:
                heading, more, continues = {"conv": record.value}, [], False
            case {"type": "message", "message": message}:
                heading, more = {"conv": {"id": _owner(message)}}, [message]
                owners = {_owner(line) for line in [*messages[:1], message]} - {None}
                continues = continues and len(owners) < 2
            case {"role": _} | {"from": _}:
                heading = {}
            case _:  # Anything else within a run is a bad message, and must not split it in two.
                continues = continues and not _is_conversation(record.value)
        if continues:
            messages += more
            continue
        if run:
            yield run
        if heading is None:
            run = None
            yield record
        else:
            messages = more
            place = record.place.removesuffix(", item 1")
            run = Record({**heading, "messages": messages}, place, record.array)
    if run:
        yield run


def _owner(message: object) -> str | None:
    """The conversation that one of llama.cpp's messages says it belongs to."""
    match message:
        case {"convId": str(owner)}:
            return owner
    return None


def _is_conversation(value: object) -> bool:
    keys = {"format", "mapping", "conversations", "messages"}
    return isinstance(value, list) or (isinstance(value, dict) and not keys.isdisjoint(value))


def _read(value: object, draft: Draft) -> Item:
    if isinstance(value, list):
        value = {"messages": value}
    if isinstance(value, dict):
        match value:
            case {"format": "llamatab"}:
                return native.read(value, draft)
            case {"mapping": _}:
                return chatgpt.read(value, draft)
            case {"conv": dict(session), "messages": list(entries)}:
                return llamacpp.read(session, entries, draft)
            case {"conversations": _}:
                return Transcript(linear.read(value, "conversations", draft))
            case {"messages": _}:
                return Transcript(linear.read(value, "messages", draft))
    raise FormatError("it is not a conversation in a known format")
