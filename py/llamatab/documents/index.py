"""Search by words, with SQLite's FTS5. The index lives in memory, and is made from the texts."""

import sqlite3
import weakref
from collections.abc import Mapping
from itertools import count, islice

from ..environment import here
from . import words
from .passages import Document, Passage, split

_PASSAGES_AT_ONCE = 200
_MOST_TERMS = 64
# Porter's stemmer knows only English. In any language, the forms of a word tend to share a start.
_STEM_LENGTH = 5


class WordIndex:
    def __init__(self) -> None:
        self.passages: dict[int, Passage] = {}
        self._numbers = count(1)
        self._held: dict[str, tuple[Document | None, list[int]]] = {}
        """By name, the document once it is indexed whole, and the numbers of its passages."""
        self._database = sqlite3.connect(":memory:")
        weakref.finalize(self, self._database.close)
        self._database.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(terms, content='', tokenize=\"porter "
            "unicode61 remove_diacritics 2 categories 'L* N* M* Co'\")"
        )

    def numbers(self, name: str) -> list[int]:
        """The keys in `passages` of one document's, in order."""
        return self._held[name][1]

    async def follow(self, documents: Mapping[str, Document]) -> None:
        """Index just these. It lets other work run, and after a cancel the next call goes on."""
        for name, (held, _) in list(self._held.items()):
            if held is None or held != documents.get(name):
                self._drop(name)
        unrested = 0
        for document in [each for name, each in documents.items() if name not in self._held]:
            numbers: list[int] = []
            self._held[document.name] = None, numbers
            passages = split(document)
            while batch := {next(self._numbers): p for p in islice(passages, _PASSAGES_AT_ONCE)}:
                self._write("INSERT INTO passages(rowid, terms) VALUES (?, ?)", batch)
                self.passages |= batch
                numbers += batch
                if (unrested := unrested + len(batch)) >= _PASSAGES_AT_ONCE:
                    unrested = 0
                    await here().give_way()
            self._held[document.name] = document, numbers
        self._database.commit()

    def search(self, query: str, limit: int) -> dict[int, float]:
        """BM25 scores by the number of the passage, the best first."""
        terms = (words.subject(query) or words.terms(query))[:_MOST_TERMS]
        if not terms:
            return {}
        # A term holds only letters, digits and marks, so in quotes it cannot be an operator.
        stems = {term[:_STEM_LENGTH] for term in terms if len(term) >= _STEM_LENGTH}
        phrases = [f'"{term}"' for term in terms]
        phrases += [f'"{stem}"*' for stem in sorted(stems) if not stem.isdigit()]
        found = self._database.execute(
            "SELECT rowid, -bm25(passages) AS score FROM passages WHERE passages MATCH ? "
            "ORDER BY score DESC, rowid LIMIT ?",
            (" OR ".join(phrases), limit),
        )
        return dict(found.fetchall())

    def _drop(self, name: str) -> None:
        gone = {number: self.passages.pop(number) for number in self._held.pop(name)[1]}
        self._write("INSERT INTO passages(passages, rowid, terms) VALUES ('delete', ?, ?)", gone)

    def _write(self, statement: str, passages: Mapping[int, Passage]) -> None:
        rows = (
            (number, words.indexed(f"{each.name.rsplit('.', 1)[0]} {each.heading} {each.text}"))
            for number, each in passages.items()
        )
        self._database.executemany(statement, rows)
