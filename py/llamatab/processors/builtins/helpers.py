"""What several built-ins share: forking, argument checks and vocabulary look-ups."""

import copy
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Self

from llamatab.errors import OptionError
from llamatab.vocab import Vocab


class Forkable:
    """Lets replies that use one processor share batches, each with a copy of it."""

    def fork(self) -> Self:
        return copy.deepcopy(self)


def check_vocab(vocab: Vocab) -> Vocab:
    if not isinstance(vocab, Vocab):
        raise OptionError(f"The first argument is model.vocab, not {vocab!r:.60}.")
    return vocab


def check_count(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise OptionError(f"{name} is {value!r:.60}. Give a whole number, {least} or more.")
    return int(value)


def check_number(
    name: str, value: float, above: float = -math.inf, below: float = math.inf
) -> float:
    if not isinstance(value, Real) or not above < value < below:
        raise OptionError(f"{name} is {value!r:.60}. Give a number between {above} and {below}.")
    return float(value)


def check_texts(name: str, texts: str | Iterable[str]) -> list[str]:
    """One text or several, as a list."""
    listed = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    if not listed or not all(isinstance(text, str) and text for text in listed):
        raise OptionError(f"{name} is {texts!r:.60}. Give one or more non-empty strings.")
    return listed


def end_tokens(vocab: Vocab) -> list[int]:
    if not check_vocab(vocab).ends:
        raise OptionError("This model has no end token to steer. Use max_tokens instead.")
    return sorted(vocab.ends)


def tokens_within(vocab: Vocab, texts: Iterable[bytes]) -> dict[bytes, int]:
    """The ordinary tokens that are a part of any of `texts`, by their bytes."""
    joined = b"\0".join(texts)
    return {
        piece: token
        for token, piece in enumerate(check_vocab(vocab).pieces)
        if piece and piece in joined and token not in vocab.special
    }
