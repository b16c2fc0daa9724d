"""Finding words in stored messages and their attachments."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..conversation.message import Json
from ..errors import FormatError
from ..platform.database import Database
from . import layout, records

_SNIPPET_MARGIN = 40


@dataclass
class Match:
    """What one chat holds of a query."""

    terms: set[str] = field(default_factory=set)
    message_id: str | None = None
    """The message that holds the most terms."""
    snippet: str = ""
    rank: tuple[int, bool] = (0, False)

    def completes(self, terms: list[str], title: str) -> bool:
        return all(term in self.terms or term in title.casefold() for term in terms)


def terms_of(query: str) -> list[str]:
    """Each word and each phrase in double quotes, without case."""
    found = re.findall(r'["“”]([^"“”]+)["“”]|([^\s"“”]+)', query.casefold())
    return [term for phrase, word in found if (term := phrase.strip() or word)] or query.split()


async def matches(database: Database, terms: list[str]) -> defaultdict[str, Match]:
    """By chat, from the messages of every branch."""
    # Most records are ruled out without being parsed.
    as_stored = [records.dumps(term)[1:-1] for term in terms]
    found: defaultdict[str, Match] = defaultdict(Match)
    for prefix in ("message/", "extra/"):
        async for page in database.pages(prefix):
            for key, value in page:
                match, folded = found[key.split("/")[1]], value.casefold()
                if match.rank < (len(terms), True) and any(term in folded for term in as_stored):
                    _consider(value, terms, match)
    return found


def _consider(stored: str, terms: list[str], match: Match) -> None:
    try:
        record = layout.decode(stored)
    except FormatError:
        return  # Opening this chat says what is wrong with it.
    text = " ".join(filter(None, _texts(record))).strip()
    folded = text.casefold()
    held = [term for term in terms if term in folded]
    match.terms.update(held)
    together = len(held) == len(terms) and " ".join(terms) in " ".join(folded.split())
    if (rank := (len(held), together)) > match.rank:
        match.rank, match.message_id = rank, record["id"]
        match.snippet = _snippet(text, " ".join(terms) if together else max(held, key=len))


def _texts(record: Json) -> Iterator[str]:
    yield record.get("text", "")
    yield record.get("reasoning", "")
    for call in record.get("tool_calls", []):
        yield from call["function"].values()
    for attachment in record.get("attachments", []):
        yield attachment["name"]
        if attachment["kind"] == "text":
            yield attachment["data"]


def _snippet(text: str, term: str) -> str:
    hit = re.search(r"\s+".join(map(re.escape, term.split())), text, re.IGNORECASE)
    start = max(hit.start() - _SNIPPET_MARGIN, 0) if hit else 0
    end = start + len(term) + 2 * _SNIPPET_MARGIN
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
