"""Search by meaning with an embedding model, and reranking."""

from __future__ import annotations

import binascii
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import ContextOverflowError, UnsupportedError
from .files import OnStep, Step
from .stored import Records, digest

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ..model import Model
    from .index import WordIndex
    from .passages import Passage

T = TypeVar("T")

# So many vectors are stored together, which is the most that a closed tab can cost.
_BATCH = 16
_STORED_AS = "<f2"


class Meanings:
    """One model's vectors for the passages of an index."""

    def __init__(self, model: Model, records: Records) -> None:
        self._model = model
        self._records = records
        self._vectors: dict[int, NDArray[Any]] = {}
        self._numbers: list[int] = []
        self._matrix: NDArray[Any] = np.empty(0)  # [passage, dimension]

    async def cover(
        self, index: WordIndex, names: Iterable[str], on_progress: OnStep | None
    ) -> None:
        """Get a vector for each passage of these documents, from the records or else the model."""
        batches = [
            numbers[at : at + _BATCH]
            for numbers in map(index.numbers, names)
            for at in range(0, len(numbers), _BATCH)
            if numbers[at] not in self._vectors
        ]
        for done, batch in enumerate(batches):
            passages = [index.passages[number] for number in batch]
            if on_progress:
                on_progress(Step(passages[0].name, done / len(batches)))
            self._vectors.update(zip(batch, await self._of(passages), strict=True))

    async def similarities(self, index: WordIndex, query: str) -> dict[int, float]:
        """The cosine of each passage with the query."""
        if self._numbers != (numbers := list(index.passages)):
            self._matrix = np.array([self._vectors[number] for number in numbers], np.float32)
            self._numbers, self._vectors = numbers, dict(zip(numbers, self._matrix, strict=True))
        cosines = self._matrix @ await _shortening(query, self._embed)
        return dict(zip(numbers, cosines.tolist(), strict=True))

    async def _of(self, passages: list[Passage]) -> NDArray[Any]:
        texts, name = [_wording(passage) for passage in passages], passages[0].name
        key = digest(self._model.name, name, *texts)
        if (data := await self._records.vectors(key)) is None:
            rows = np.array([await _shortening(text, self._embed) for text in texts], _STORED_AS)
            data = binascii.b2a_base64(rows.tobytes(), newline=False).decode()
            await self._records.put_vectors(key, name, data)
        return np.frombuffer(binascii.a2b_base64(data), _STORED_AS).reshape(len(texts), -1)

    async def _embed(self, text: str) -> NDArray[Any]:
        reply = await self._model.create_embedding(text)
        if (vector := np.array(reply["data"][0]["embedding"], np.float32)).ndim != 1:
            raise UnsupportedError(
                f"{self._model.name} gives a vector for each token. "
                'Load it with pooling_type="mean".'
            )
        return vector


async def relevance(reranker: Model, query: str, passage: Passage) -> float:
    reply = await _shortening(_wording(passage), lambda text: reranker.rerank(query, [text]))
    return reply["results"][0]["relevance_score"]


def _wording(passage: Passage) -> str:
    return f"{passage.heading}\n{passage.text}".strip()


async def _shortening(text: str, ask: Callable[[str], Awaitable[T]]) -> T:
    """Many such models read only 512 tokens, so they get as much of a text as they can take."""
    try:
        return await ask(text)
    except ContextOverflowError:
        if len(text) < 20:
            raise
        return await _shortening(text[: len(text) * 2 // 3], ask)
