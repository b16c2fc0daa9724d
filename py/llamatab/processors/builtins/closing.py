"""Give the reply its last words."""

import numpy as np

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import check_count, check_texts, end_tokens, tokens_within
from llamatab.vocab import Vocab


class ClosingPhrase:
    """When ending is the model's first choice, or after `within` tokens, it writes `phrase`."""

    def __init__(self, vocab: Vocab, phrase: str, within: int | None = None) -> None:
        self.vocab = vocab
        self.ends = end_tokens(vocab)
        self.phrase = "".join(check_texts("phrase", phrase)).encode()
        self.tokens = tokens_within(vocab, [self.phrase])
        self.within = np.inf if within is None else check_count("within", within, least=0)
        self.reset()

    def reset(self) -> None:
        self.written = 0
        self.rest: bytes | None = None  # what is left of the phrase, once it has begun

    def accept(self, token: int) -> None:
        self.written += 1
        if self.rest:
            self.rest = self.rest.removeprefix(self.vocab.piece(token))

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        if self.rest is None:
            if scores.argmax() not in self.ends and self.written < self.within:
                scores[self.ends] = -np.inf
                return scores
            self.rest = self.phrase
        fitting = [piece for piece in self.tokens if self.rest.startswith(piece)]
        forced = self.tokens[max(fitting, key=len)] if fitting else self.ends[0]
        scores[:] = -np.inf
        scores[forced] = 0.0
        return scores
