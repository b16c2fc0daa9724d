"""A green-list watermark, and its detector."""

import hashlib
import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import Forkable, check_number, check_vocab
from llamatab.vocab import Vocab


class Watermark(Forkable):
    """`key` and the previous token colour a `fraction` of all tokens green. Those gain `boost`."""

    def __init__(
        self, vocab: Vocab, key: str = "llamatab", fraction: float = 0.25, boost: float = 2.0
    ) -> None:
        self.vocab = check_vocab(vocab)
        self.fraction = check_number("fraction", fraction, above=0, below=1)
        self.boost = np.float32(check_number("boost", boost))
        noise = hashlib.shake_128(str(key).encode()).digest(8 * len(vocab))
        self.of_previous, self.of_next = np.frombuffer(noise, dtype="<u4").reshape(2, -1)

    def green(self, previous: "int | Ids", tokens: "slice | Ids") -> NDArray[np.bool]:
        # A random odd multiplier, wrapping at 2**32, shuffles the tokens' random numbers anew.
        shuffled = self.of_next[tokens] * (self.of_previous[previous] | 1)
        return np.asarray(shuffled < int(self.fraction * 2**32))

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        scores += self.green(input_ids[-1], slice(None)) * self.boost
        return scores

    def detect(self, tokens: Iterable[int]) -> float:
        """The z-score of the green tokens' count. Above 4, chance is about 3 in 100,000."""
        # A pair counts once, or a text that repeats itself would look marked.
        pairs = set(itertools.pairwise(self.vocab.check(tokens)))
        if not pairs:
            return 0.0
        previous, following = np.array(list(pairs), dtype=np.intc).T
        expected = self.fraction * len(pairs)
        count = int(self.green(previous, following).sum())
        return (count - expected) / math.sqrt(expected * (1 - self.fraction))
