"""Fields of a server's JSON, which may be missing or of any type."""

import math

from ..protocol import Json


def mapping(parent: Json, key: str) -> Json:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def number(value: object) -> float:
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else 0.0


def count(value: object) -> int:
    return int(number(value))
