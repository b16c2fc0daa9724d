"""Small stored records. An import can put any JSON there, and the app must start regardless."""

from contextlib import suppress
from typing import Any, TypeVar

from llamatab.errors import FormatError, StorageError

from . import notices
from .state import state

T = TypeVar("T")


async def read(kind: str, key: str, default: T) -> T:
    """A record's value, or `default` if it is missing, unreadable or of another type."""
    try:
        value = await state.history.get(kind, key)
    except FormatError as error:
        notices.post("records", str(error))
        return default
    return value if isinstance(value, type(default)) else default


def table(holder: dict[str, Any], key: str) -> dict[str, Any]:
    """A copy of the object under `key`, or an empty one."""
    value = holder.get(key)
    return dict(value) if isinstance(value, dict) else {}


async def note(kind: str, key: str, value: object) -> None:
    """Store, or with `None` erase, a mere convenience: a full disk must not stop the chat."""
    with suppress(StorageError, FormatError):
        if value is None:
            await state.history.remove(kind, key)
        else:
            await state.history.put(kind, key, value)
