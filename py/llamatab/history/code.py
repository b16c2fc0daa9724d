"""Python that arrives in an import must not run until its new owner agrees.

Stored code, whether a processor or a tool, is an object with a "source".
"""

from collections.abc import Mapping
from typing import Any


def may_run(item: Mapping[str, Any]) -> bool:
    """False for imported code, until the user's consent sets its "approved" to true."""
    return item.get("approved", True) is True


def unapproved(value: Any) -> Any:
    """A copy of some JSON in which all code awaits approval."""
    if isinstance(value, list):
        return [unapproved(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: unapproved(item) for key, item in value.items()}
    return {**copy, "approved": False} if isinstance(value.get("source"), str) else copy


def holds_code(value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("source"), str) or holds_code(list(value.values()))
    return isinstance(value, list) and any(map(holds_code, value))
