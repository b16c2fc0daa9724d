"""Never write the same run of tokens twice."""

from collections import defaultdict

import numpy as np

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import Forkable, check_count


class NoRepeatNGram(Forkable):
    """No `n` tokens in a row occur twice in the reply. It may still quote the prompt."""

    def __init__(self, n: int = 3) -> None:
        self.n = check_count("n", n, least=1)
        self.reset()

    def reset(self) -> None:
        self.context: tuple[int, ...] = ()  # the last n - 1 tokens
        self.followers: dict[tuple[int, ...], list[int]] = defaultdict(list)

    def accept(self, token: int) -> None:
        self.followers[self.context].append(token)
        run = (*self.context, token)
        self.context = run[1:] if len(run) == self.n else run

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        scores[self.followers.get(self.context, [])] = -np.inf
        return scores
