"""`Collection`: documents that are stored together and searched together."""

from __future__ import annotations

import asyncio
import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ..environment import here
from ..errors import FormatError, OptionError
from ..formats.unicode import whole_characters
from . import files
from .files import File, OnStep
from .index import WordIndex
from .passages import Document, Passage
from .stored import Records

if TYPE_CHECKING:
    from ..history import Change, History
    from ..model import Model
    from .meaning import Meanings

T = TypeVar("T")

MAX_CHARACTERS = 100_000_000
_CANDIDATES = 200
_RERANKED = 16


@dataclass(frozen=True, kw_only=True)
class Hit(Passage):
    score: float
    """Higher is better. Scores compare only within one search."""


@dataclass
class Added:
    names: list[str] = field(default_factory=list)
    """Of the documents that were stored."""
    problems: list[str] = field(default_factory=list)
    """For each file that was left out, a sentence with its name and the reason."""


class Contents:
    """A collection's documents and their index, shared by all who have it open in this tab."""

    def __init__(self, history: History, name: str) -> None:
        self.history = history
        self.records = Records(history, name)
        self.documents: dict[str, Document] = {}
        self.problems: list[str] = []
        self.index = WordIndex()
        self.lock = asyncio.Lock()
        self.stale = False

    def hear(self, change: Change) -> None:
        self.stale |= change.kind == self.records.kind or (change.kind, change.key) == ("chat", "")

    async def read(self) -> None:
        self.stale = False
        found, self.problems = await self.records.documents()
        # An unchanged document keeps its identity, which makes it quick to compare from now on.
        same = {name: old for name, old in self.documents.items() if found.get(name) == old}
        self.documents = found | same


class Collection:
    """Made by `llamatab.documents.open`. Cancel a call to stop it: what it has stored stays."""

    def __init__(
        self, name: str, contents: Contents, embedder: Model | None, reranker: Model | None
    ) -> None:
        self.name = name
        self._contents = contents
        self._embedder = embedder
        self._reranker = reranker
        self._meanings: Meanings | None = None

    def __repr__(self) -> str:
        return f"<Collection {self.name!r}, {len(self.documents)} documents>"

    @property
    def documents(self) -> Mapping[str, Document]:
        """By name."""
        return dict(sorted(self._contents.documents.items()))

    @property
    def problems(self) -> Sequence[str]:
        """The stored documents that cannot be read, and so are not searched."""
        return self._contents.problems

    @property
    def persistent(self) -> bool:
        """False where nothing outlives the program, as on CPython."""
        return self._contents.history.persistent

    async def add(
        self, name: str, data: bytes | str, *, on_progress: OnStep | None = None
    ) -> Added:
        """Store a file, or the files in a ZIP. The same name replaces.

        Raises `FormatError` if nothing in it can be read.
        """
        if not (isinstance(name, str) and name.strip()):
            raise OptionError(f'A document needs a name such as "tides.md", not {name!r:.60}.')
        if not isinstance(data, bytes | bytearray | memoryview | str):
            raise OptionError(f"{name} was given as a {type(data).__name__}. Give bytes or text.")

        async def read() -> bytes | str:
            return data if isinstance(data, str) else bytes(data)

        file = File(whole_characters(name), len(data), read)
        added = await self.add_files([file], on_progress=on_progress)
        if not added.names:
            raise FormatError(" ".join(added.problems[:5]))
        return added

    async def add_folder(self, folder: str | Path, *, on_progress: OnStep | None = None) -> Added:
        """Store the files under a folder of Python's file system, except hidden ones."""
        return await self.add_files(files.in_folder(folder), on_progress=on_progress)

    async def add_files(
        self, listed: Sequence[File], *, on_progress: OnStep | None = None
    ) -> Added:
        added = Added()
        async for document in files.read_all(listed, added.problems.append, on_progress):
            await self.put(document)
            added.names.append(document.name)
        await self.prepare(on_progress=on_progress)
        return added

    async def put(self, document: Document) -> None:
        """Store a document that has been read already."""
        contents = self._contents
        async with contents.lock:
            if contents.stale:
                await contents.read()
            if contents.documents.get(document.name) == document:
                return
            others = (each for each in contents.documents.values() if each.name != document.name)
            if sum(len(each.text) for each in others) + len(document.text) > MAX_CHARACTERS:
                raise FormatError(
                    f"With {document.name}, the collection {self.name!r} would hold over "
                    f"{MAX_CHARACTERS:,} characters, its limit. Put the rest in another one."
                )
            try:
                await contents.records.put(document)
            except BaseException:
                contents.stale = True  # A cancelled write may or may not be stored.
                raise
            contents.documents[document.name] = document

    async def remove(self, name: str) -> None:
        contents = self._contents
        async with contents.lock:
            await contents.read()
            if name not in contents.documents:
                raise OptionError(f"The collection {self.name!r} has no document {name!r:.80}.")
            contents.stale = True
            await contents.records.remove(name)
            await contents.read()

    async def prepare(self, *, on_progress: OnStep | None = None) -> None:
        """Index and embed whatever is new. Adding and searching do this by themselves."""
        async with self._contents.lock:
            await self._prepare(on_progress)

    async def search(self, query: str, k: int = 4) -> list[Hit]:
        """The best `k` passages, the best first. By words alone, there may be none."""
        if not isinstance(query, str):
            raise OptionError(f"The query is a {type(query).__name__}. Give a string.")
        if type(k) is not int or k < 1:
            raise OptionError(f"k is a whole number from 1 up, not {k!r:.60}.")
        if not (query := whole_characters(query).strip()):
            return []
        index, wanted = self._contents.index, max(k, _RERANKED) if self._reranker else k
        async with self._contents.lock:
            await self._prepare(None)
            scores = index.search(query, max(wanted, _CANDIDATES) if self._meanings else wanted)
            if self._meanings and index.passages:
                # Both count alike. A model that does not know the language gives all passages
                # much the same cosine, and then the words decide.
                top = max(scores.values(), default=1)
                cosines = await self._meanings.similarities(index, query)
                scores = {n: cosine + scores.get(n, 0) / top for n, cosine in cosines.items()}
            found = [(index.passages[n], score) for n, score in _best(scores.items(), wanted)]
        if self._reranker:
            await here().require("numpy")
            from .meaning import relevance

            found = [(each, await relevance(self._reranker, query, each)) for each, _ in found]
        return [Hit(**vars(passage), score=score) for passage, score in _best(found, k)]

    async def _prepare(self, on_progress: OnStep | None) -> None:
        contents = self._contents
        if contents.stale:
            await contents.read()
        documents = contents.documents
        await contents.index.follow(documents)
        if self._embedder:
            await here().require("numpy")
            from .meaning import Meanings

            self._meanings = self._meanings or Meanings(self._embedder, contents.records)
            await self._meanings.cover(contents.index, documents, on_progress)


def _best(scored: Iterable[tuple[T, float]], count: int) -> list[tuple[T, float]]:
    return heapq.nlargest(count, scored, key=lambda pair: pair[1])
