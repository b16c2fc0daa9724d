"""Parsing a growing text without its finished blocks, items, rows and lines of code."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from markdown_it.token import Token

from ..html import Html, h
from . import blocks, maths
from .code import growing_code_block
from .text import with_unix_lines

_DIVISIBLE = {"bullet_list", "ordered_list", "list_item", "blockquote", "tbody"}
_INDENT = re.compile(r"[ \t>]*")
_LINE = re.compile(r".*\n|.+")
_LINE_END = re.compile("\n")
_IN_CODE = -1


class _Run(NamedTuple):
    """Whole lines of the source, which the page shows as some elements side by side."""

    start: int
    end: int
    level: int
    """The depth of their tokens, or `_IN_CODE`."""
    elements: int


class Stream:
    def __init__(self) -> None:
        self.read = ""
        """The part of the text that the last `feed` had to parse."""
        self._kept: list[_Run] = []

    def feed(self, text: str) -> Html:
        """Take the whole text so far, and return what the page must lay over the last result."""
        text = with_unix_lines(text)
        edges = [0, *(edge for run in self._kept for edge in (run.start, run.end)), len(text)]
        spans = list(zip(edges[::2], edges[1::2], strict=True))
        self.read = "".join(text[start:end] for start, end in spans)
        protected = maths.protect(self.read, growing=True)
        tokens, offsets = blocks.parse(protected), self._line_offsets(text, spans, protected)
        code = _growing_code(tokens, protected)

        # Each run stands before a token, or at the top of the code that is growing.
        places = {(offsets[_line(token)], token.level) for token in tokens if token.map}
        if code and _line(code) + 1 < len(offsets):
            places.add((offsets[_line(code) + 1], _IN_CODE))
        if lost := [run for run in self._kept if (run.end, run.level) not in places]:
            # This is how code that has ended comes to be drawn once more, whole and in colour.
            self._kept = [run for run in self._kept if run not in lost]
            return self.feed(text)

        html = blocks.render(list(self._with_stand_ins(tokens, offsets, code)))
        for run in _finished(tokens, protected.split("\n"), code):
            self._keep(run._replace(start=offsets[run.start], end=offsets[run.end]))
        return html

    def _line_offsets(self, text: str, spans: list[tuple[int, int]], protected: str) -> list[int]:
        """Where each line that the parser sees begins in the whole text."""
        ends = [found.end() for span in spans for found in _LINE_END.finditer(text, *span)]
        marks = re.findall(f"[\n{maths.LINE_END}]", protected)
        starts = [0, *(end for end, mark in zip(ends, marks, strict=True) if mark == "\n")]
        jumps = {run.start: run.end for run in self._kept}
        return [jumps.get(start, start) for start in starts]

    def _with_stand_ins(
        self, tokens: list[Token], offsets: list[int], code: Token | None
    ) -> Iterator[Token]:
        stand_ins = {(r.end, r.level): h.template(data_kept=r.elements) for r in self._kept}
        for token in tokens:
            if token.map and (html := stand_ins.pop((offsets[_line(token)], token.level), None)):
                yield _as_token(html)
            if token is code:  # It is the last token, so the one stand-in that is left is its own.
                lines = [*stand_ins.values(), *_LINE.findall(maths.restore(token.content))]
                yield _as_token(growing_code_block(lines, blocks.language(token)))
            else:
                yield token

    def _keep(self, new: _Run) -> None:
        """A run joins the one that it follows, and swallows those that lie within it."""
        for old in self._kept:
            if old.end == new.start:
                new = new._replace(start=old.start, elements=old.elements + new.elements)
        apart = [old for old in self._kept if not new.start <= old.start < new.end]
        self._kept = sorted([*apart, new])


def _as_token(html: Html) -> Token:
    return Token("html_block", "", 0, content=html)


def _line(token: Token) -> int:
    return token.map[0] if token.map else 0


def _growing_code(tokens: list[Token], protected: str) -> Token | None:
    """The fence at the end of the text, if it has not been closed."""
    last = next((token for token in reversed(tokens) if token.nesting >= 0), None)
    if not (last and last.type == "fence" and last.map) or maths.OPEN in last.content:
        return None
    first, end = last.map
    unclosed = end - first - 1 == len(_LINE.findall(last.content))
    return last if unclosed and end >= protected.count("\n") else None


def _finished(tokens: list[Token], lines: list[str], code: Token | None) -> Iterator[_Run]:
    """Runs, by line number and inmost first, without which the rest parses as it does now."""
    # The line that is still being written may yet turn out to continue the block above it.
    whole = len(lines) - 1
    if code and (count := whole - _line(code) - 2) > 0:
        yield _Run(_line(code) + 1, whole - 1, _IN_CODE, count)
    openings = (token for token in tokens if token.map and token.type != "inline")
    settled = takewhile(lambda t: _line(t) + (t.tag == "table") < whole, openings)
    for children in _open_families(settled):
        first, last = 0, len(children) - 1
        if level := children[0].level:
            # The first child stays, for it opens its parent. Whichever child comes to follow it
            # must begin as the second did.
            starts = [(c.type, c.markup, _INDENT.findall(lines[_line(c)])[0]) for c in children]
            alike = [at for at, start in enumerate(starts) if start in starts[1:2]]
            first, last = 1, max(alike, default=0)
        if last > first:
            yield _Run(_line(children[first]), _line(children[last]), level, last - first)


def _open_families(openings: Iterator[Token]) -> Iterator[list[Token]]:
    """The children of each list, item, quote or table that is still open, then the top blocks."""
    by_level: list[list[Token]] = []
    for token in openings:
        del by_level[token.level + 1 :]
        if len(by_level) == token.level:
            by_level.append([])
        by_level[token.level].append(token)
    for level in reversed(range(len(by_level))):
        if level == 0 or by_level[level - 1][-1].type.removesuffix("_open") in _DIVISIBLE:
            yield by_level[level]
