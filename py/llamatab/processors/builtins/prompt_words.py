"""Keep the reply close to the words it was given."""

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import Forkable, check_number, check_vocab
from llamatab.vocab import Vocab


class FavourPrompt(Forkable):
    """Adds `boost` to each token that starts a word of the prompt. A negative one avoids them."""

    def __init__(self, vocab: Vocab, boost: float = 2.0) -> None:
        self.vocab = check_vocab(vocab)
        self.boost = check_number("boost", boost)
        self.reset()

    def reset(self) -> None:
        self.favoured: list[int] | None = None
        self.written = 0

    def accept(self, token: int) -> None:
        self.written += 1

    def is_word(self, token: int) -> bool:
        # Asking for a space leaves out the template's role names. Some scripts have no spaces.
        text = self.vocab[token]
        return text.strip().isalpha() and (text.startswith(" ") or not text.isascii())

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        if self.favoured is None:
            prompt = input_ids[: len(input_ids) - self.written]
            self.favoured = [token for token in set(prompt.tolist()) if self.is_word(token)]
        scores[self.favoured] += self.boost
        return scores
