"""What has been found out about this device's GPU, kept between visits.

Each note names what it was found with, and is passed over once that has changed.
"""

import json
from contextlib import closing, suppress
from typing import Any

from ..environment import here
from ..errors import StorageError

FORMAT = 1
_DATABASE = "gpu"


async def read(key: str, found_with: object) -> Any:
    """The finding under `key`, or None."""
    with suppress(StorageError), closing(await here().open_database(_DATABASE)) as database:
        (texts,) = await database.read(key)
        for note in map(json.loads, texts):
            if (note["format"], note.get("found_with")) == (FORMAT, found_with):
                return note["finding"]
    return None


async def write(key: str, found_with: object, finding: object) -> None:
    """Where nothing can be stored, it is found out again next time."""
    await _put(key, json.dumps({"format": FORMAT, "found_with": found_with, "finding": finding}))


async def erase(key: str) -> None:
    await _put(key, None)


async def _put(key: str, text: str | None) -> None:
    with suppress(StorageError), closing(await here().open_database(_DATABASE)) as database:
        await database.change([], lambda: {key: text})
