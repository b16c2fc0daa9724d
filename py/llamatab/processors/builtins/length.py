"""Steer a reply's length through the logits of its end tokens."""

import numpy as np

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import Forkable, check_count, check_number, end_tokens
from llamatab.vocab import Vocab


class MinLength(Forkable):
    """The reply cannot end before it has `tokens` tokens."""

    def __init__(self, vocab: Vocab, tokens: int) -> None:
        self.ends = end_tokens(vocab)
        self.tokens = check_count("tokens", tokens, least=0)
        self.reset()

    def reset(self) -> None:
        self.written = 0

    def accept(self, token: int) -> None:
        self.written += 1

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        if self.written < self.tokens:
            scores[self.ends] = -np.inf
        return scores


class TargetLength(MinLength):
    """Ending loses `slope` logits for each token short of `tokens`, and gains as much past it.

    The model keeps a say, so it tends to stop at the end of a sentence nearby.
    """

    def __init__(self, vocab: Vocab, tokens: int, slope: float = 0.5) -> None:
        super().__init__(vocab, tokens)
        self.slope = check_number("slope", slope, above=0)

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        scores[self.ends] += self.slope * (self.written - self.tokens)
        return scores
