"""Small stored records. An import can put any JSON there, and the app must start regardless."""

from contextlib import suppress
from typing import Any, Final, TypeVar

from llamatab.errors import FormatError, StorageError

from .session import Notice, Session

T = TypeVar("T")

PRIVATE: Final = "secret"
"""The kind of record that stays on this device: exports leave it out."""


async def read(session: Session, kind: str, key: str, default: T) -> T:
    """A record's value, or `default` if it is missing, unreadable or of another type."""
    try:
        value = await session.history.get(kind, key)
    except FormatError as error:
        session.notify("records", Notice(str(error)))
        return default
    return value if isinstance(value, type(default)) else default


def table(holder: dict[str, Any], key: str) -> dict[str, Any]:
    """A copy of the object under `key`, or an empty one."""
    value = holder.get(key)
    return dict(value) if isinstance(value, dict) else {}


def names(value: object) -> list[str]:
    """The texts in what should be a list of them, each once."""
    listed = value if isinstance(value, list) else []
    return list(dict.fromkeys(name for name in listed if isinstance(name, str)))


async def note(session: Session, kind: str, key: str, value: object) -> None:
    """Store, or with `None` erase, a mere convenience, which a full disk may lose.

    What the user made goes through `session.history.keep_record`, which loses nothing.
    """
    with suppress(StorageError, FormatError):
        if value is None:
            await session.history.remove(kind, key)
        else:
            await session.history.put(kind, key, value)
