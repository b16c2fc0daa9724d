"""Keeping text as text: the `literal_text` option.

A chat template joins the messages and its own control tokens into one string, and a tokenizer
cannot tell who wrote which. So each control token's spelling in a message gets a mark after its
first character, which stops it from matching. An engine that has the tokenizer takes the marks out
again. A server's model reads them, as zero-width spaces.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..vocab import Vocab
    from .protocol import Json

MARK = "\u200b"
# How today's model families spell their control tokens.
_USUAL_SPELLING = re.compile(
    r"<[|｜][^\s<>]{1,48}>|<[\w/]{1,48}\|>|</?s>|<(?:bos|eos|sop|eop)>|<</?SYS>>"
    r"|<(?:start|end)_of_\w+>|<(?:SPECIAL|extra_id)_\d+>|</?seed:\w+>|<__media\w*>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]+|THINK|[gs]MASK|\|\w+\|)\]"
    r"|\]~!?b[\[\]]|\[e~\["
)


def control_spellings(vocab: Vocab) -> set[str]:
    """A vocabulary's control tokens. Some, such as gpt-oss's, are not flagged as special."""
    marked = (piece.decode(errors="replace") for piece in vocab.pieces if piece[:1] in b"<[]")
    return {*map(vocab.__getitem__, vocab.special), *filter(_USUAL_SPELLING.fullmatch, marked)}


class Marker:
    def __init__(self, spellings: Iterable[str] | None, mark: str = MARK) -> None:
        """Without `spellings`, it marks whatever is spelt as control tokens usually are."""
        self._mark = mark
        self._spellings = None if spellings is None else {s for s in spellings if len(s) > 1}
        self._lengths = {len(spelling) for spelling in self._spellings or ()}
        # Not one pattern of them all: a vocabulary can have thousands.
        starts = "|".join({re.escape(spelling[:2]) for spelling in self._spellings or ()})
        self._start = re.compile(
            f"(?={_USUAL_SPELLING.pattern if spellings is None else starts or '(?!)'})"
        )

    def messages(self, messages: Sequence[Json]) -> list[Json]:
        """Marked copies of checked messages."""
        return [{key: self._field(key, value) for key, value in m.items()} for m in messages]

    def text(self, text: str) -> str:
        return self._insert(text, self._places(text))

    def unmark(self, text: str) -> str:
        """Take out the marks that `text` put in, and no others."""
        longest = max(self._lengths, default=0)

        def unless_ours(mark: re.Match[str]) -> str:
            following = text[mark.end() : mark.end() + 2 * longest].replace(self._mark, "")
            return "" if self._spells(text[mark.start() - 1] + following, 0) else mark[0]

        return re.sub(f"(?s)(?<=.){re.escape(self._mark)}", unless_ours, text)

    def is_plain(self, tokens: Iterable[str]) -> bool:
        """Whether none of these tokens' texts is a control token's."""
        return (self._spellings or set()).isdisjoint(tokens)

    def _field(self, key: str, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if key == "content" and value:
            return list(self._parts(value))
        return [self._call(call) for call in value] if key == "tool_calls" else value

    def _parts(self, parts: Sequence[Json]) -> Iterator[Json]:
        """A template may join the parts with nothing between, so a spelling can span two."""
        places, start = self._places("".join(part.get("text", "") for part in parts)), 0
        for part in parts:
            if "text" in part:
                end = start + len(part["text"])
                own = [place - start for place in places if start < place <= end]
                part, start = part | {"text": self._insert(part["text"], own)}, end
            yield part

    def _call(self, call: Json) -> Json:
        from ..formats import nesting

        name, arguments = call["function"]["name"], call["function"]["arguments"]
        try:  # The template sees the arguments with their escapes undone.
            seen = json.dumps(nesting.loads(arguments), ensure_ascii=False)
        except ValueError:
            seen = arguments
        if (marked := self._in_strings(seen)) != seen:
            arguments = marked
        function = {"name": self.text(name), "arguments": arguments}
        return call | {"id": self.text(call["id"]), "function": function}

    def _in_strings(self, source: str) -> str:
        return re.sub(r'"(?:[^"\\]|\\.)*+"', lambda string: self.text(string[0]), source)

    def _places(self, text: str) -> list[int]:
        starts = (found.start() for found in self._start.finditer(text))
        return [start + 1 for start in starts if self._spells(text, start)]

    def _spells(self, text: str, start: int) -> bool:
        return self._spellings is None or any(
            text[start : start + length] in self._spellings for length in self._lengths
        )

    def _insert(self, text: str, places: Sequence[int]) -> str:
        return self._mark.join(text[a:b] for a, b in pairwise([0, *places, len(text)]))
