"""What the algorithms have in common. NumPy is loaded with the first sequence, not before."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..options.kinds import Number, whole
from ..options.option import Option

if TYPE_CHECKING:
    from ..model import Model
    from ..processors import Scores
    from ..sequence import TokenSequence


@dataclass(frozen=True)
class Continuation:
    """What an algorithm wrote after the prompt."""

    text: str
    tokens: list[int]
    """They include an end token, if it came to one."""
    logprob: float
    """Of the tokens, under the model alone and at temperature 1."""
    score: float
    """What the algorithm ranks by, if that is not the log probability."""

    @classmethod
    def of(
        cls, model: Model, tokens: Sequence[int], logprob: float, score: float | None = None
    ) -> Continuation:
        text = model.detokenize(tokens, special=False)
        return cls(text, list(tokens), float(logprob), float(logprob if score is None else score))


class Sampler:
    """Draws tokens from scores. At temperature 0 it takes the best."""

    def __init__(self, temperature: float = 1.0, seed: int | None = None) -> None:
        import numpy as np

        self.temperature = check_number("temperature", temperature, least=0)
        self.random = np.random.default_rng(seed if seed is None else check_count("seed", seed, 0))

    def __call__(self, scores: Scores) -> int:
        import numpy as np

        if not self.temperature:
            return int(scores.argmax())
        totals = np.exp((scores - scores.max()) / self.temperature).cumsum(dtype=np.float64)
        return int(totals.searchsorted(self.random.random() * totals[-1], side="right"))


def log_total(scores: Scores) -> float:
    """The log of the sum of the scores' exponentials."""
    import numpy as np

    highest = float(scores.max())
    return highest + math.log(np.exp(scores - highest).sum()) if highest > -math.inf else highest


def log_softmax(logits: Scores) -> Scores:
    """Log probabilities [n_vocab] from logits [n_vocab]."""
    return logits - log_total(logits)


def select(sequences: Sequence[TokenSequence], indices: Sequence[int]) -> list[TokenSequence]:
    """The sequences at `indices`, forked where one is chosen again. The others are closed."""
    for index, sequence in enumerate(sequences):
        if index not in indices:
            sequence.close()
    return [
        sequences[index].fork() if index in indices[:place] else sequences[index]
        for place, index in enumerate(indices)
    ]


def room(model: Model, max_tokens: int, *sequences: TokenSequence) -> range:
    """A step for each token that may be written, within the limit and the context."""
    longest = max(map(len, sequences))
    return range(min(check_count("max_tokens", max_tokens), model.n_ctx - longest + 1))


def check_count(name: str, value: int, least: int = 1) -> int:
    return int(Option(name, whole(least), "", "").check(value))


def check_number(
    name: str, value: float, least: float | None = None, most: float | None = None
) -> float:
    return float(Option(name, Number(least, most), "", "").check(value))
