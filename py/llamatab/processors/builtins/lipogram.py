"""Write without certain letters, as Georges Perec did for a whole novel."""

import numpy as np

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import Forkable, check_texts, check_vocab
from llamatab.vocab import Vocab


class Lipogram(Forkable):
    """Bans every token that holds one of `letters`, in either case."""

    def __init__(self, vocab: Vocab, letters: str = "e") -> None:
        letters = "".join(check_texts("letters", letters))
        unwanted = set(letters.lower() + letters.upper())
        if not letters.isascii():
            unwanted.add("\ufffd")  # Tokens with part of a character could spell one.
        banned = np.array([not unwanted.isdisjoint(text) for text in check_vocab(vocab)])
        banned[list(vocab.special)] = False
        self.penalty = np.where(banned, -np.inf, 0).astype(np.float32)  # [n_vocab]

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        scores += self.penalty
        return scores
