"""One row of the option table."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from ..errors import OptionError
from .kinds import BadValueError, Kind, Structure

Call = Literal["chat", "completion"]


def brief(value: object) -> str:
    """A value as an error message quotes it."""
    try:
        text = repr(value)
    except (ValueError, RecursionError):
        return f"this {type(value).__name__}"
    return text if len(text) <= 60 else text[:57] + "..."


@dataclass(frozen=True)
class Option:
    name: str
    kind: Kind
    label: str
    help: str
    _: KW_ONLY
    default: str = ""
    """What applies when the option is not set, in words. It is never sent to an engine."""
    aliases: str = ""
    """Other names, separated by spaces, as are the flags."""
    flags: str = ""
    off_flags: str = ""
    """Flags that turn a switch off."""
    only: Call | None = None
    simple: bool = False
    """Shown first in the settings form."""
    code_only: bool = False
    """Left out of the settings form."""

    def check(self, value: Any, spelling: str | None = None) -> Any:
        """The value in its normal form, or None if it asks for the default."""
        try:
            return self.kind.check(value)
        except BadValueError as error:
            raise self._refusal(value, spelling, error) from None

    def read(self, text: str, spelling: str | None = None) -> Any:
        """Like `check`, for what someone typed. A structure stays as typed, which JSON can hold."""
        try:
            typed = self.kind.from_text(text)
            normal = self.kind.check(typed)
        except BadValueError as error:
            raise self._refusal(text, spelling, error) from None
        return typed if isinstance(self.kind, Structure) and normal is not None else normal

    def _refusal(self, value: Any, spelling: str | None, error: BadValueError) -> OptionError:
        message = f"{spelling or self.name} must be {self.kind.expects}, not {brief(value)}."
        return OptionError(f"{message} {error}".strip())


@dataclass(frozen=True)
class Group:
    title: str
    options: tuple[Option, ...]
    at_load: bool = False
    """For request options: `load` takes them too, as defaults for every request."""
