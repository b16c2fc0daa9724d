"""Top-n-sigma: a filter that lets through the same tokens at any temperature."""

import numpy as np

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import Forkable, check_number


class TopNSigma(Forkable):
    """Keeps the tokens whose logits lie within `n` standard deviations of the highest."""

    def __init__(self, n: float = 1.0) -> None:
        self.n = check_number("n", n, above=0)

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        live = scores[scores > -np.inf]  # An earlier processor may have banned some.
        scores[scores < live.max() - self.n * live.std()] = -np.inf
        return scores
