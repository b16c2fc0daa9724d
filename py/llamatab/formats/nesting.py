"""JSON with a limit on its depth, because very deep input kills Pyodide's interpreter."""

import json
import re

MAX_DEPTH = 64

_DECODER = json.JSONDecoder(parse_constant=lambda name: None)


def _shallow_pattern() -> re.Pattern[str]:
    """Fails only on too many open brackets. It stops where a string or the text is cut short."""
    flat = r'[^"\[\]{}]++|"(?:[^"\\\n]++|\\.)*+"'
    nested = "(?!)"
    for _ in range(MAX_DEPTH):
        nested = rf'[\[{{](?:{flat}|{nested})*+(?:[\]}}]|(?="|\Z))'
    return re.compile(rf"(?![\[{{])|{nested}")


_SHALLOW = _shallow_pattern()


def decode(text: str, start: int = 0) -> tuple[object, int]:
    """The value that begins at `start`, and where it ends. Raises `ValueError`."""
    if not _SHALLOW.match(text, start):
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    return _DECODER.raw_decode(text, start)


def loads(text: str) -> object:
    text = text.strip()
    value, end = decode(text)
    if end < len(text):
        raise ValueError("text follows the value")
    return value
