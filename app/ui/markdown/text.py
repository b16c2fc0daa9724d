"""Markdown as safe HTML, whole or while it streams."""

import re

from .. import wheels
from ..html import Html, h, join
from .code import code_block

# Text without any of these reads the same as Markdown, so a plain chat never loads the parser.
_MARKUP = re.compile(
    r"[*_`~|\\$\[<&\r\0]|://|^[^\S\n]|[^\S\n]\n|^(?:[-+=#>]|\d+[.)])", re.MULTILINE
)
_OPENING_FENCE = re.compile(r"\n*(```+)([\w+#.-]*)\n")


async def prepare(text: str) -> bool:
    """Load what `text` needs. True if something was loaded, so earlier HTML may be plainer."""
    if not _MARKUP.search(text):
        return False
    names = ["markdown-it-py", "mdit-py-plugins"]
    if "```" in text or "~~~" in text:
        names.append("pygments")
    if any(opening in text for opening in ("$", "\\(", "\\[")):
        names.append("latex2mathml")
    return await wheels.load(*names)


def markdown(text: str) -> Html:
    """Never fails: what `prepare` has not loaded yet stays plain text."""
    if not _needs_parser(text):
        return _plain(text)
    from . import parser

    return parser.render(text)


class Stream:
    """Renders a growing text at the cost of its last block alone."""

    def __init__(self) -> None:
        self.closed: list[Html] = []
        """The HTML of the blocks that can no longer change. Items are only ever appended."""
        self._closed_text = ""
        self._checked = 0

    def feed(self, text: str) -> Html:
        """Take the whole text so far, extend `closed`, and return the HTML of the rest."""
        if not text.startswith(self._closed_text):
            self.closed, self._closed_text, self._checked = [], "", 0
        start = len(self._closed_text)
        if (fence := _OPENING_FENCE.match(text, start)) and text.find(fence[1], fence.end()) < 0:
            # The longest blocks are code, and until its fence closes there is nothing to parse.
            return code_block(text[fence.end() :], fence[2], growing=True)
        # A line that is still being written may yet turn out to continue the block above it.
        lines_end = text.rfind("\n") + 1
        if lines_end > self._checked:
            self._checked = lines_end
            if length := _closed_length(text[start:lines_end]):
                self.closed.append(markdown(text[start : start + length]))
                start += length
                self._closed_text = text[:start]
        if not _needs_parser(text[start:]):
            return _plain(text[start:])
        from . import parser

        return parser.render(text[start:], growing=True)


def _needs_parser(text: str) -> bool:
    return wheels.ready("markdown-it-py") and _MARKUP.search(text) is not None


def _closed_length(lines: str) -> int:
    if not _MARKUP.search(lines):
        return lines.rfind("\n\n") + 1
    if not wheels.ready("markdown-it-py"):
        return 0
    from . import parser

    return parser.last_block_start(lines)


def _plain(text: str) -> Html:
    paragraphs = [lines.split("\n") for lines in re.split(r"\n{2,}", text.strip()) if lines]
    return join(
        [h.p(first, [[h.br(), "\n", line] for line in rest], dir="auto"), "\n"]
        for first, *rest in paragraphs
    )
