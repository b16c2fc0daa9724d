"""The kinds of value that an option takes: how each is checked, typed as text and described."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Protocol

INT32_MAX = 2**31 - 1
_FLOAT32_MAX = 3e38
SWITCH_WORDS = {
    **dict.fromkeys(("on", "true", "1", "yes", "enabled"), True),
    **dict.fromkeys(("off", "false", "0", "no", "disabled"), False),
}


class BadValueError(Exception):
    """A value is not of its kind. The message, if any, is a sentence that says what is wrong."""


class Kind(Protocol):
    @property
    def expects(self) -> str:
        """Completes "must be ..."."""

    def check(self, value: Any) -> Any:
        """The value in its one normal form, or None if it asks for the default."""

    def from_text(self, text: str) -> Any:
        """Read a form field or a flag's argument. The result is still to be checked."""

    def to_text(self, value: Any) -> str:
        """The inverse of `from_text`."""


def closest(word: object, known: Iterable[str]) -> str | None:
    import difflib  # Only a mistake pays for this import.

    spelt = str(word)[:100].lower()
    return next(iter(difflib.get_close_matches(spelt, list(known), n=1, cutoff=0.7)), None)


def did_you_mean(word: object, known: Iterable[str]) -> str:
    match = closest(word, known)
    return f"Did you mean {match!r}?" if match else ""


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def plain_text(value: object) -> str:
    if not isinstance(value, str):
        raise BadValueError
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise BadValueError(f"Character {error.start} is half of a surrogate pair.") from None
    return value


def read_json(text: str) -> Any:
    from ..formats.nesting import loads  # Slow to import, and seldom needed.

    try:
        return loads(text)
    except ValueError as error:
        raise BadValueError(f"It is not valid JSON: {error}.") from None


@dataclass(frozen=True)
class Number:
    low: float | None = None
    high: float | None = None
    whole: bool = False
    positive: bool = False
    words: Mapping[object, int | None] = field(default_factory=dict)
    """Values with a meaning of their own, such as -1 or "all", and what each stands for."""

    @property
    def expects(self) -> str:
        noun = "a whole number" if self.whole else "a number"
        if self.positive:
            return f"{noun} above 0"
        if self.low is None:
            return noun
        if self.high is None:
            return f"{noun}, {self.low:.10g} or more"
        return f"{noun} from {self.low:.10g} to {self.high:.10g}"

    def check(self, value: Any) -> float | None:
        if isinstance(value, bool) or not isinstance(value, Real | str):
            raise BadValueError
        if value in self.words:
            return self.words[value]
        if isinstance(value, str):
            raise BadValueError
        largest = INT32_MAX if self.whole else _FLOAT32_MAX
        low = -largest if self.low is None else self.low
        high = largest if self.high is None else self.high
        number: Any = value
        if not low <= number <= high or (self.positive and number <= 0):
            raise BadValueError
        if self.whole and number != math.floor(number):
            raise BadValueError
        return int(number) if self.whole else float(number)

    def from_text(self, text: str) -> Any:
        for read in (int, float):
            try:
                return read(text)
            except ValueError:
                continue
        return text.strip()

    def to_text(self, value: Any) -> str:
        return str(value).removesuffix(".0")


def whole(
    low: int = 0, high: int | None = None, words: Mapping[object, int | None] | None = None
) -> Number:
    return Number(low, high, whole=True, words=words or {})


@dataclass(frozen=True)
class Switch:
    expects: str = "True or False"

    def check(self, value: Any) -> bool | None:
        if isinstance(value, str):
            if value == "auto":
                return None
            value = SWITCH_WORDS.get(value.lower())
        if not isinstance(value, Integral) or value not in (0, 1):
            raise BadValueError
        return bool(value)

    def from_text(self, text: str) -> Any:
        return text.strip()

    def to_text(self, value: Any) -> str:
        return "on" if value else "off"


@dataclass(frozen=True)
class Choice:
    choices: tuple[str, ...]
    others: Mapping[object, str | None] = field(default_factory=dict)
    """Other spellings, such as llama.cpp's enum values."""
    prefix: str = ""
    """What wllama writes before a choice."""

    @property
    def expects(self) -> str:
        return "one of " + ", ".join(map(repr, self.choices))

    def check(self, value: Any) -> str | None:
        if isinstance(value, str):
            value = value.removeprefix(self.prefix).lower()
        elif not is_whole(value):
            raise BadValueError
        if value in self.others:
            return self.others[value]
        if value not in self.choices:
            raise BadValueError(did_you_mean(value, self.choices))
        return str(value)

    def from_text(self, text: str) -> Any:
        return text.strip()

    def to_text(self, value: Any) -> str:
        return str(value)


@dataclass(frozen=True)
class Text:
    expects: str = "text"
    check: Callable[[Any], Any] = plain_text
    multiline: bool = False

    def from_text(self, text: str) -> Any:
        return text

    def to_text(self, value: Any) -> str:
        return str(value)


@dataclass(frozen=True)
class Structure:
    """A list or a dict. As text it is JSON, or whatever shorthand `check` accepts as a string."""

    expects: str
    check: Callable[[Any], Any]
    example: str
    choices: tuple[str, ...] = ()
    """The usual values, if they are few enough for a menu."""

    def from_text(self, text: str) -> Any:
        return read_json(text) if text.lstrip().startswith(("[", "{")) else text

    def to_text(self, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
