"""Stored collections of people's own documents, and search in them."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakValueDictionary, finalize, ref

from ..errors import OptionError, UnsupportedError
from ..history import History
from .collection import Added, Collection, Contents, Hit
from .files import File, Step
from .passages import Document, Passage, split
from .readers import read
from .stored import COLLECTIONS, Records

if TYPE_CHECKING:
    from ..history import Change
    from ..model import Model

__all__ = [
    "Added",
    "Collection",
    "Document",
    "File",
    "Hit",
    "Passage",
    "Step",
    "delete",
    "names",
    "open",
    "read",
    "split",
]

_LONGEST_NAME = 200
_site_history: list[History] = []
_open: WeakValueDictionary[tuple[History, str], Contents] = WeakValueDictionary()


async def open(
    name: str,
    *,
    embedder: Model | None = None,
    reranker: Model | None = None,
    history: History | None = None,
) -> Collection:
    """The collection of this name, which is made if there is none.

    `embedder` adds search by meaning, and `reranker` orders the best passages anew. Collections
    are kept in `history`, by default the site's.
    """
    if not (isinstance(name, str) and name.strip() and len(name) <= _LONGEST_NAME):
        raise OptionError(f"A collection's name has 1 to {_LONGEST_NAME} characters: {name!r:.60}.")
    _check_model(embedder, "embedder", "embeddings", "embeddings=True")
    _check_model(reranker, "reranker", "rerank", 'pooling_type="rank"')
    history = history or await _default_history()
    if (contents := _open.get((history, name))) is None:
        contents = _open[history, name] = _listening(Contents(history, name))
    async with contents.lock:
        await contents.records.create()
        await contents.read()
    return Collection(name, contents, embedder, reranker)


async def names(*, history: History | None = None) -> list[str]:
    """The names of the stored collections."""
    return sorted(await (history or await _default_history()).all(COLLECTIONS))


async def delete(name: str, *, history: History | None = None) -> None:
    """Erase a collection with its documents."""
    history = history or await _default_history()
    if name not in await names(history=history):
        raise OptionError(f"There is no collection {name!r:.80}.")
    await Records(history, name).delete()
    if contents := _open.get((history, name)):
        await contents.read()


async def _default_history() -> History:
    if not _site_history:
        _site_history.append(await History.open())
    return _site_history[0]


def _listening(contents: Contents) -> Contents:
    """Has it hear of other tabs' changes, without the history keeping its index alive."""
    weak = ref(contents)

    def hear(change: Change) -> None:
        if alive := weak():
            alive.hear(change)

    finalize(contents, contents.history.subscribe(hear))
    return contents


def _check_model(model: object, role: str, ability: str, option: str) -> None:
    if model is not None and not getattr(getattr(model, "capabilities", None), ability, False):
        raise UnsupportedError(
            f"{model!r:.80} cannot be the {role}. Give a model that is made for it, from "
            f"llamatab.load(source, {option})."
        )
