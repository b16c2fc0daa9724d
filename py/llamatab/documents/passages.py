"""A document, and how it is cut into passages that follow its pages, headings and paragraphs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

PAGE_END = "\f"
MARKDOWN, TABLE = "text/markdown", "text/csv"

# Sizes are in bytes of UTF-8, which follow a model's tokens across scripts better than characters.
LONGEST = 1500
_JOINED_UP_TO = 750
_LONGEST_HEADING = 300

# Where to cut, the best places first. A PDF marks no paragraphs, hence the second.
_CUTS = [
    re.compile(pattern)
    for pattern in (
        r"\n[^\S\n]*\n",
        r"[.!?。！？।؟][\"'”’»)）」]?[^\S\n]*\n",
        r"[.!?।؟][\"'”’»)]?\s|[。！？][”）」]?",
        r"\n",
        r"[\s，、；]",
        r"(?s).{150}",
    )
]
_TABLE_CUTS = _CUTS[3:]
_HEADING_OR_FENCE = re.compile(
    r"^(?:(?P<marks>#{1,6})[ \t]+(?P<title>\S.*)|(?P<fence>```|~~~).*"
    r"|(?P<underlined>\w.{0,100})\n(?P<line>={3,}|-{3,})[ \t]*)$",
    re.MULTILINE,
)

Span = tuple[int, int]


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    """If the document has pages, each of them ends in a form feed."""
    media_type: str = "text/plain"
    """Says what the text is like: Markdown has headings, and a table has a header row."""

    @property
    def pages(self) -> int | None:
        return self.text.count(PAGE_END) if self.text.endswith(PAGE_END) else None


@dataclass(frozen=True, kw_only=True)
class Passage:
    name: str
    """The document's."""
    text: str
    page: int | None
    """Counted from 1. None in a document without pages."""
    heading: str
    """The headings above it, or a table's header row."""
    start: int
    """Where it begins in the document's text."""


def split(document: Document) -> Iterator[Passage]:
    text, cuts = document.text, _TABLE_CUTS if document.media_type == TABLE else _CUTS
    for section, page, heading in _sections(document):
        for start, end in _joined(text, _pieces(text, section, cuts)):
            if words := (piece := text[start:end]).strip():
                start += len(piece) - len(piece.lstrip())
                yield Passage(
                    name=document.name,
                    text=words,
                    page=page,
                    heading=heading[:_LONGEST_HEADING],
                    start=start,
                )


def _sections(document: Document) -> Iterator[tuple[Span, int | None, str]]:
    """The stretches that no passage crosses, each with its page and heading."""
    text = document.text
    if document.pages:
        ends = [0, *(found.end() for found in re.finditer(PAGE_END, text))]
        yield from ((span, page, "") for page, span in enumerate(pairwise(ends), 1))
    elif document.media_type == MARKDOWN:
        yield from ((span, None, heading) for span, heading in _under_headings(text))
    else:
        yield (0, len(text)), None, _header_row(text) if document.media_type == TABLE else ""


def _under_headings(text: str) -> Iterator[tuple[Span, str]]:
    titles: dict[int, str] = {}
    start = body = 0
    fence = None
    for found in _HEADING_OR_FENCE.finditer(text):
        if fence or found["fence"]:
            fence = None if found["fence"] == fence else fence or found["fence"]
            continue
        if text[body : found.start()].strip():  # Otherwise both headings open the same passage.
            yield (start, found.start()), " › ".join(titles.values())
            start = found.start()
        level = len(found["marks"]) if found["marks"] else 1 + found["line"].startswith("-")
        titles = {above: title for above, title in titles.items() if above < level}
        titles[level] = (found["title"] or found["underlined"]).strip()
        body = found.end()
    yield (start, len(text)), " › ".join(titles.values())


def _header_row(text: str) -> str:
    """The first of the fullest rows, as a title or empty rows may stand above it."""
    rows = [row for row in text[:10_000].split("\n") if row.strip(",;\t| ")][:8]
    unquoted = [re.sub(r'"[^"]*"', "x", row) for row in rows]
    separator = max(";\t|,", key=lambda mark: sum(mark in row for row in unquoted))
    # A column of row labels often has no name.
    filled = [sum(bool(cell.strip()) for cell in row.split(separator)[1:]) for row in unquoted]
    return rows[filled.index(max(filled))].strip() if rows else ""


def _size(text: str, start: int, end: int) -> int:
    return end - start if end - start > LONGEST else len(text[start:end].encode())


def _pieces(text: str, span: Span, cuts: list[re.Pattern[str]]) -> Iterator[Span]:
    if _size(text, *span) <= _JOINED_UP_TO:
        yield span
        return
    ends = [found.end() for found in cuts[0].finditer(text, *span)]
    for piece in pairwise([span[0], *ends, span[1]]):
        if _size(text, *piece) <= LONGEST:
            yield piece
        else:
            yield from _joined(text, _pieces(text, piece, cuts[1:]))


def _joined(text: str, pieces: Iterator[Span]) -> Iterator[Span]:
    """Joins short neighbours. A scrap, such as a heading, also joins a long one."""
    start, end = next(pieces)
    held = _size(text, start, end)
    for piece in pieces:
        size = _size(text, *piece)
        if held + size > (LONGEST if held < _JOINED_UP_TO / 5 else _JOINED_UP_TO):
            yield start, end
            start, held = piece[0], 0
        end, held = piece[1], held + size
    yield start, end
