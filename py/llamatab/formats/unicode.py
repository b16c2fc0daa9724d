"""Text that can be encoded. JavaScript and JSON allow half of an emoji, and UTF-8 does not."""

from typing import Any


def whole_characters(value: Any) -> Any:
    """A text or a JSON value, with U+FFFD in place of each lone half of a surrogate pair."""
    if isinstance(value, dict):
        return {whole_characters(key): whole_characters(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_characters(item) for item in value]
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return value
