"""How many tokens a text takes. A server is never asked, as that would send it the text."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from llamatab import Model

    from .session import Session

_BYTES_A_TOKEN = 3.5
_LONGEST_COUNTED = 200_000


class Size(NamedTuple):
    tokens: int
    exact: bool

    def __str__(self) -> str:
        return f"{'about ' * (not self.exact)}{self.tokens:,} token{'s' * (self.tokens != 1)}"


class _Measured(dict[tuple[str | None, int], Size]):
    """By the model's name, or None for an estimate, and the text's hash."""


def estimate(text: str) -> int:
    return int(len(text.encode(errors="replace")) / _BYTES_A_TOKEN) + 1


def _counts(model: Model) -> bool:
    return model.capabilities.local and model.capabilities.tokens


async def count(model: Model, text: str) -> int:
    return len(await model.tokenize(text, special=False)) if _counts(model) else estimate(text)


async def measure(session: Session, model: Model, text: str) -> Size:
    """A very long text is judged by its start."""
    measured, key = session.state(_Measured), (model.name, hash(text))
    if key not in measured:
        start = text[:_LONGEST_COUNTED]
        tokens = await count(model, start) * len(text) // max(len(start), 1)
        measured[key] = Size(tokens, _counts(model) and start == text)
    return measured[key]


def known(session: Session, model: Model | None, text: str) -> Size:
    """What `measure` found, or else an estimate."""
    measured, key = session.state(_Measured), (None, hash(text))
    if key not in measured:
        measured[key] = Size(estimate(text), False)
    return measured.get((model.name, key[1]) if model else key, measured[key])
