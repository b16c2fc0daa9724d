"""Finding words in stored messages."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ..errors import FormatError
from ..platform.database import Database
from . import layout, records

_SNIPPET_MARGIN = 40


@dataclass(frozen=True)
class Match:
    chat_id: str
    message_id: str
    snippet: str


async def matches(database: Database, words: str) -> AsyncIterator[Match]:
    """The first message of each chat, on any branch, that holds these words in any case."""
    folded = words.casefold()
    # Most records are ruled out without being parsed.
    as_stored = records.dumps(folded)[1:-1]
    found: set[str] = set()
    async for page in database.pages("message/"):
        for key, value in page:
            chat_id = key.split("/")[1]
            if chat_id in found or as_stored not in value.casefold():
                continue
            try:
                record = layout.decode(value)
            except FormatError:
                continue  # Opening this chat says what is wrong with it.
            calls = [" ".join(call["function"].values()) for call in record.get("tool_calls", [])]
            text = " ".join([record.get("text", ""), record.get("reasoning", ""), *calls])
            if folded in text.casefold():
                found.add(chat_id)
                yield Match(chat_id, record["id"], _snippet(text.strip(), words))


def _snippet(text: str, words: str) -> str:
    hit = re.search(re.escape(words), text, re.IGNORECASE)
    start = max(hit.start() - _SNIPPET_MARGIN, 0) if hit else 0
    end = start + len(words) + 2 * _SNIPPET_MARGIN
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
