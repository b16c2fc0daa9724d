"""Give the reply its last words."""

import numpy as np

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import (
    Forkable,
    check_count,
    check_texts,
    end_tokens,
    tokens_within,
)
from llamatab.vocab import Vocab


class ClosingPhrase(Forkable):
    """When ending is the model's first choice, or after `within` tokens, it writes `phrase`."""

    def __init__(self, vocab: Vocab, phrase: str, within: int | None = None) -> None:
        self.vocab = vocab
        self.ends = end_tokens(vocab)
        self.phrase = "".join(check_texts("phrase", phrase)).encode()
        self.tokens = tokens_within(vocab, [self.phrase])
        self.within = np.inf if within is None else check_count("within", within, least=0)
        self.reset()

    def reset(self) -> None:
        self.reply: list[int] = []
        self.start: int | None = None  # where in the reply the phrase begins

    def accept(self, token: int) -> None:
        self.reply.append(token)

    def rewind(self, count: int) -> None:
        # Accepting the tokens again would not tell where the phrase began.
        del self.reply[-count:]
        if self.start is not None and self.start >= len(self.reply):
            self.start = None

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        if self.start is None:
            if scores.argmax() not in self.ends and len(self.reply) < self.within:
                scores[self.ends] = -np.inf
                return scores
            self.start = len(self.reply)
        rest = self.phrase
        for token in self.reply[self.start :]:
            rest = rest.removeprefix(self.vocab.piece(token))
        fitting = [piece for piece in self.tokens if rest.startswith(piece)]
        forced = self.tokens[max(fitting, key=len)] if fitting else self.ends[0]
        scores[:] = -np.inf
        scores[forced] = 0.0
        return scores
