"""Records and their files, kept in step."""

import itertools
from collections.abc import Collection
from contextlib import suppress

from llamatab.errors import FormatError, ModelError
from llamatab.platform.storage import Blob, Platform
from llamatab.store.records import File, Part, Record, disk_name


def lock_name(name: str) -> str:
    """Whoever changes a model's files holds this lock."""
    return f"model/{name}"


class Shelf:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._database = platform.database
        self._disk = platform.disk

    async def all(self) -> list[Record]:
        (texts,) = await self._database.read("model/")
        return _readable(texts)

    async def get(self, name: str) -> Record | None:
        if not name:
            return None  # Its key would be the prefix of every model's.
        (texts,) = await self._database.read(_key(name))
        return Record.from_json(texts[0]) if texts else None

    async def find(self, source: str) -> Record | None:
        """The record with this name, or the one that came from this source."""
        return await self.get(source) or next(
            (record for record in await self.all() if source in record.sources), None
        )

    async def require(self, source: str) -> Record:
        if record := await self.find(source):
            return record
        names = ", ".join(record.name for record in await self.all()) or "nothing"
        raise ModelError(f"Nothing is stored as {source!r}. The store holds: {names}.")

    async def put(self, record: Record) -> None:
        await self._database.change([], lambda: {_key(record.name): record.to_json()})

    async def claim(self, plan: Record, reserved: Collection[str]) -> None:
        """Name a plan as its files are already named, or else take a free name for it."""
        wanted = plan.name

        def decide(texts: list[str]) -> dict[str, str]:
            for record in _readable(texts):
                if plan.origin and record.origin == plan.origin:
                    plan.name = record.name
                    return {}
            taken = {name.casefold() for name in (*map(Record.name_in, texts), *reserved)}
            numbered = (f"{wanted}-{number}" for number in itertools.count(2))
            names = itertools.chain([wanted], numbered)
            plan.name = next(name for name in names if name.casefold() not in taken)
            return {_key(plan.name): plan.to_json()}

        await self._database.change(["model/"], decide)

    async def remove(self, record: Record) -> None:
        # Files first: if the tab closes between the two, the record still shows in the list.
        await self._disk.remove(record.folder)
        await self._database.change([], lambda: {_key(record.name): None})

    async def discard(self, record: Record, parts: Collection[Part]) -> None:
        """Drop damaged parts, so that the next download fetches only them."""
        record.ready = False
        for part in parts:
            part.sha256 = None
            await self._disk.remove(record.path(part))
        await self.put(record)

    async def remove_strays(self, record: Record) -> None:
        wanted = {disk_name(part.name) for part in record.parts}
        for name in set(await self._disk.names(record.folder)) - wanted:
            await self._disk.remove(f"{record.folder}/{name}")

    async def part_size(self, record: Record, part: Part) -> int:
        blob = await self._disk.get(record.path(part))
        return 0 if blob is None else int(blob.size)

    async def stored_size(self, record: Record) -> int:
        return sum([await self.part_size(record, part) for part in record.parts])

    async def is_whole(self, record: Record) -> bool:
        return record.ready and await self.stored_size(record) == record.size

    async def blob(self, record: Record, file: File) -> Blob:
        parts = [await self._disk.get(record.path(part)) for part in file.parts]
        if any(part is None for part in parts):
            raise evicted(record)
        return parts[0] if len(parts) == 1 else self._platform.blobs.join(parts)


def evicted(record: Record) -> ModelError:
    again = "Download it again." if record.origin else "Add its files again."
    return ModelError(f"The browser has evicted the files of {record.name}. {again}")


def _key(name: str) -> str:
    return f"model/{disk_name(name)}"


def _readable(texts: list[str]) -> list[Record]:
    """One record from a newer version does not hide the others. Asking for it is refused."""
    records = []
    for text in texts:
        with suppress(FormatError):
            records.append(Record.from_json(text))
    return records
