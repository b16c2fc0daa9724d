"""Ban or boost words, however they are spaced, cased or split into tokens."""

import string
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from llamatab.processors import Ids, Scores
from llamatab.processors.builtins.helpers import Forkable, check_number, check_texts, check_vocab
from llamatab.vocab import Vocab

GAPS = (string.whitespace + string.punctuation).encode()
SHORT = 4  # "cat" may end "bobcat". A longer word counts even without a space: "ofParis".


class WordFollower(Forkable):
    """Knows which words the reply is in the middle of. Works on lower-case bytes."""

    def __init__(self, vocab: Vocab, words: str | Iterable[str]) -> None:
        self.vocab = check_vocab(vocab)
        words = check_texts("words", [word.strip() for word in check_texts("words", words)])
        # bytes.lower() knows only ASCII, so other scripts need their cases spelled out.
        cases = (str, str.lower, str.upper, str.title)
        self.words = {case(word).encode().lower() for word in words for case in cases}
        self.longest = max(map(len, self.words))
        self.tokens: dict[bytes, list[int]] = defaultdict(list)  # by how they read
        wanted = b" " + b"\0 ".join(self.words)
        for token, piece in enumerate(vocab.pieces):
            piece = piece.lower()
            core = piece.strip(GAPS)
            if core in wanted and token not in vocab.special:
                plain = core if piece.startswith(core) else b" " + core  # '("Paris,' is " paris"
                for reading in {piece, plain}:
                    self.tokens[reading].append(token)
        self.reset()

    def reset(self) -> None:
        self.tail = b""

    def accept(self, token: int) -> None:
        self.tail = (self.tail + self.vocab.piece(token).lower())[-self.longest - 1 :]

    def progress(self) -> Iterator[tuple[bytes, bytes]]:
        """Each word that could be completed from here: what is written, and what remains."""
        for word in self.words:
            yield b"", b" " + word
            for done in range(len(word)):
                before = self.tail.removesuffix(word[:done])[-1:]
                inside_another = len(word) <= SHORT and before.isalnum() and word[:1].isalnum()
                if self.tail.endswith(word[:done]) and not inside_another:
                    yield word[:done], word[done:]


class BanWords(WordFollower):
    """Forbids the token that would complete a word. To forbid its start too, use `BanPhrases`."""

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        banned = [token for _, rest in self.progress() for token in self.tokens.get(rest, ())]
        scores[banned] = -np.inf
        return scores


class BoostWords(WordFollower):
    """Adds `boost` to the logit of the longest token that starts or continues a word."""

    def __init__(self, vocab: Vocab, words: str | Iterable[str], boost: float = 4.0) -> None:
        super().__init__(vocab, words)
        self.boost = check_number("boost", boost)

    def first_token(self, text: bytes) -> bytes:
        while text.strip() and text not in self.tokens:
            text = text[:-1]
        return text if text.strip() else b""

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        starts: list[int] = []
        continuations: list[int] = []
        for written, rest in self.progress():
            tokens = self.tokens.get(self.first_token(rest), [])
            if not written:
                starts += tokens
            elif len(written) >= len(self.first_token(b" " + written + rest)) - 1:
                continuations += tokens  # " Mars" has begun "Marseille", but " Ma" has not.
        scores[continuations or starts] += self.boost
        return scores
