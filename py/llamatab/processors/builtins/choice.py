"""Allow only a few fixed answers."""

from collections.abc import Iterable

import numpy as np

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import Forkable, check_texts, end_tokens, tokens_within
from llamatab.vocab import Vocab


class MultipleChoice(Forkable):
    """The reply is exactly one of `choices`. The model picks it, one token at a time."""

    def __init__(self, vocab: Vocab, choices: Iterable[str]) -> None:
        self.vocab = vocab
        self.ends = end_tokens(vocab)
        self.choices = [choice.encode() for choice in check_texts("choices", choices)]
        self.tokens = tokens_within(vocab, self.choices)
        self.reset()

    def reset(self) -> None:
        self.remainders = self.choices  # what is left of each choice that is still possible

    def accept(self, token: int) -> None:
        piece = self.vocab.piece(token)
        self.remainders = [rest[len(piece) :] for rest in self.remainders if rest.startswith(piece)]

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        openings = {rest[: n + 1] for rest in self.remainders for n in range(len(rest))}
        allowed = [self.tokens[opening] for opening in openings if opening in self.tokens]
        if b"" in self.remainders or not self.remainders:
            allowed += self.ends
        result = np.full_like(scores, -np.inf)
        result[allowed] = scores[allowed]
        return result
