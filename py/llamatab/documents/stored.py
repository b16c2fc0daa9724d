"""Collections as records of the history, so that its backup, import and erasing cover them."""

import hashlib
from dataclasses import asdict
from typing import Any

from ..errors import FormatError
from ..history import History
from .passages import Document

FORMAT = 1
COLLECTIONS = "collection"


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:24]


def as_record(document: Document) -> dict[str, Any]:
    return {"format": FORMAT, **asdict(document)}


def from_record(record: object) -> Document:
    match record:
        case {"format": int(version)} if version > FORMAT:
            raise FormatError(
                f"A document has format {version}, and this llamatab reads up to {FORMAT}. "
                "It was left untouched. Update llamatab to open it."
            )
        case {"format": 1, "name": str(name), "text": str(text), "media_type": str(media_type)}:
            return Document(name, text, media_type)
    raise FormatError("A stored document is damaged. Add its file again.")


class Records:
    """One collection's. Each document is one record, so it is stored whole or not at all."""

    def __init__(self, history: History, name: str) -> None:
        self._history = history
        self._name = name
        self.kind = f"document.{digest(name)}"
        self._vectors_kind = f"vectors.{digest(name)}"

    async def create(self) -> None:
        if await self._history.get(COLLECTIONS, self._name) is None:
            await self._history.put(COLLECTIONS, self._name, {"format": FORMAT})

    async def documents(self) -> tuple[dict[str, Document], list[str]]:
        """Those that can be read, and what is wrong with the others."""
        found, problems = {}, []
        for name, record in (await self._history.all(self.kind)).items():
            try:
                found[name] = from_record(record)
            except FormatError as error:
                problems.append(f"{name}: {error}")
        return found, problems

    async def put(self, document: Document) -> None:
        match old := await self._history.get(self.kind, document.name):
            case {"format": int(version)} if version > FORMAT:
                from_record(old)  # Refuses to write over it.
        await self.create()
        await self._history.put(self.kind, document.name, as_record(document))
        if old is not None:
            await self._drop_vectors(document.name)

    async def remove(self, name: str) -> None:
        await self._drop_vectors(name)
        await self._history.remove(self.kind, name)

    async def delete(self) -> None:
        with self._history.batch():
            for kind in (self._vectors_kind, self.kind):
                for key in await self._history.all(kind):
                    await self._history.remove(kind, key)
            await self._history.remove(COLLECTIONS, self._name)

    async def vectors(self, key: str) -> str | None:
        match await self._history.get(self._vectors_kind, key):
            case {"format": 1, "data": str(data)}:
                return data
        return None

    async def put_vectors(self, key: str, document: str, data: str) -> None:
        record = {"format": FORMAT, "document": document, "data": data}
        await self._history.put(self._vectors_kind, key, record)

    async def _drop_vectors(self, document: str) -> None:
        for key, record in (await self._history.all(self._vectors_kind)).items():
            if isinstance(record, dict) and record.get("document") == document:
                await self._history.remove(self._vectors_kind, key)
