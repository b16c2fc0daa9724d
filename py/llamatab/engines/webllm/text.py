"""A reply's text from its tokens' bytes: whole characters, stop strings, and thoughts set apart."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


class ReplyText:
    def __init__(self, stops: Sequence[str], *, thoughts: bool, prefix: bytes = b"") -> None:
        """`prefix` is how the reply began. It sets the state, and is not given out."""
        self.stopped = False
        self._stops = stops
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._maybe_stop = ""
        self._maybe_tag = ""
        self._part: Literal["start", "thought", "gap", "answer"] = "start" if thoughts else "answer"
        self._split(self._decoder.decode(prefix), final=False)
        self._maybe_tag = ""

    def feed(self, piece: bytes, *, final: bool = False) -> tuple[str, str]:
        """The reasoning and the content that are now certain."""
        # A character that the reply's end cuts short is dropped.
        text = self._maybe_stop + self._decoder.decode(piece)
        found = [index for stop in self._stops if (index := text.find(stop)) >= 0]
        self.stopped = bool(found)
        final = final or self.stopped
        end = min(found, default=len(text)) if final else _before_opening(text, self._stops)
        self._maybe_stop = "" if final else text[end:]
        return self._split(text[:end], final=final)

    def _split(self, text: str, *, final: bool) -> tuple[str, str]:
        text, self._maybe_tag = self._maybe_tag + text, ""
        reasoning = ""
        if self._part == "start":
            if text.lstrip().startswith(_OPEN):
                self._part, text = "thought", text.lstrip().removeprefix(_OPEN)
            elif _OPEN.startswith(text.lstrip()) and not final:
                self._maybe_tag, text = text, ""
            else:
                self._part = "answer"
        if self._part == "thought":
            reasoning, closed, text = text.partition(_CLOSE)
            if closed:
                self._part = "gap"
            elif not final:
                end = _before_opening(reasoning, [_CLOSE])
                reasoning, self._maybe_tag = reasoning[:end], reasoning[end:]
        if self._part == "gap" and (text := text.lstrip()):
            self._part = "answer"
        return reasoning, text


def _before_opening(text: str, markers: Sequence[str]) -> int:
    """Where the end of `text` starts to spell one of the markers."""
    earliest = max(len(text) - max(map(len, markers), default=0), 0)
    starts = range(earliest, len(text))
    return next((i for i in starts if any(m.startswith(text[i:]) for m in markers)), len(text))
