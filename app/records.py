"""Reading what is stored. An import can put any JSON there, and the app must start regardless."""

from typing import Any, TypeVar

from llamatab.errors import FormatError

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
