"""A reply that is still being written, drawn at the cost of what is new.

Each draw is HTML that static/page/morph.js lays over the last. In it, `<template data-kept="n">`
stands for n elements that the page already has in their final form.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..html import Html, h, join
from .text import needs_parser, paragraphs, prepare

if TYPE_CHECKING:
    from ..page import Page
    from .stream import Stream


class Live:
    """Keeps an element of the page showing a text that grows. A new element needs a new `Live`."""

    def __init__(self, page: Page, element_id: str) -> None:
        self._page = page
        self._element_id = element_id
        self._preparing = False
        self._start_again()

    def _start_again(self) -> None:
        self._text = ""
        self._stream: Stream | None = None
        self._plain_length = self._plain_count = 0

    def draw(self, text: str) -> None:
        if text == self._text:
            return
        if not text.startswith(self._text):
            self._start_again()
        self._text = text
        read = text[self._plain_length :] if self._stream is None else ""
        if needs_parser(read):
            from .stream import Stream

            self._stream = Stream()
        if self._stream:
            html, read = self._stream.feed(text), self._stream.read
        else:
            html = self._plain(read)
        self._page.command("grow", id=self._element_id, html=html)
        if not self._preparing:
            self._preparing = True
            self._page.spawn(self._prepare(read), redraw=False)

    def _plain(self, rest: str) -> Html:
        html = join(h.template(data_kept=self._plain_count), paragraphs(rest))
        finished, gap, _ = rest.rpartition("\n\n")
        self._plain_length += len(finished + gap)
        self._plain_count += len(paragraphs(finished))
        return html

    async def _prepare(self, text: str) -> None:
        if await prepare(text):
            self._start_again()
        self._preparing = False
