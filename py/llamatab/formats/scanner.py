"""Splitting JSON or JSON Lines into records without holding the whole file."""

import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from . import nesting

MAX_RECORD_CHARACTERS = 200_000_000

_CHUNK = 1 << 20
# An error this near the end of the buffer may only mean that a number or an escape was cut.
_LONGEST_TOKEN = 16
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
_UNDECODED = re.compile("[\udc80-\udcff]")

Report = Callable[[str, str], None]
"""Takes the place of a problem, and what it is."""


@dataclass(frozen=True)
class Record:
    value: object
    place: str
    array: int
    """Which top-level array it stands in, counting from 1, or 0 for none."""


class Scanner:
    """Iterates over top-level values and, for an array, over its items instead."""

    def __init__(self, file: IO[bytes], report: Report) -> None:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        self._text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
        self._report = report
        self._buffer = ""
        self._position = 0
        self._line = 1
        self._indent = ""

    def __iter__(self) -> Iterator[Record]:
        try:
            yield from self._records()
        except UnicodeError:
            self._report(f"line {self._line}", "this is not UTF-8 or UTF-16 text from here on")
        finally:
            self._text.detach()  # The file is the caller's to close.

    def _records(self) -> Iterator[Record]:
        arrays = array = item = array_line = 0
        while character := self._next_character():
            if character == ("]" if array else "["):
                arrays += not array
                array, item, array_line = 0 if array else arrays, 0, self._line
                self._position += 1
                continue
            item += 1
            place = f"line {self._line}" + (f", item {item}" if array else "")
            try:
                value = self._value()
            except ValueError as error:
                if array_line == self._line:  # The array is all on this line, and ends with it.
                    array = 0
                self._report(place, str(error))
                if not self._skip_record():
                    return
            else:
                yield Record(value, place, array)
        if array:
            self._report(f"line {self._line}", "the file ends early, so some of it is missing")

    def _value(self) -> object:
        while True:
            try:
                value, end = nesting.decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                cut = error.pos >= len(self._buffer) - _LONGEST_TOKEN or "Unterminated" in error.msg
                if cut and len(self._buffer) - self._position > MAX_RECORD_CHARACTERS:
                    raise ValueError(
                        f"it is longer than {MAX_RECORD_CHARACTERS:,} characters, the limit for "
                        "one conversation"
                    ) from None
                if not (cut and self._read_more()):
                    cause = error.msg.removesuffix(" at").removesuffix(" starting")
                    raise ValueError(f"it is not valid JSON ({cause})") from None
            else:
                if not self._buffer.isascii() and _UNDECODED.search(
                    self._buffer, self._position, end
                ):
                    raise ValueError("it is not UTF-8 or UTF-16 text: save the file as UTF-8")
                self._advance(end)
                return value

    def _next_character(self) -> str:
        while True:
            gap = _BETWEEN_RECORDS.match(self._buffer, self._position)
            if gap and gap[0]:
                _, newline, indent = gap[0].rpartition("\n")
                self._indent = indent if newline else self._indent
                self._advance(gap.end())
            if self._position < len(self._buffer) or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _skip_record(self) -> bool:
        """Go to the next line that opens a value at this one's indentation, if there is one."""
        opening = re.compile(rf"\n{re.escape(self._indent)}[\[{{]")
        while not (found := opening.search(self._buffer, self._position)):
            self._advance(max(self._position, len(self._buffer) - len(self._indent) - 1))
            if not self._read_more():
                return False
        self._advance(found.start())
        return True

    def _advance(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Double what is held, so that a long record is parsed only a few times over."""
        held = self._buffer[self._position :]
        more = self._text.read(max(_CHUNK, min(len(held), MAX_RECORD_CHARACTERS + 1 - len(held))))
        self._buffer, self._position = held + more, 0
        return bool(more)
