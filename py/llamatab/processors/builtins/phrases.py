"""Ban phrases by backtracking: let the model write, and take back a match from its start."""

import re
from bisect import bisect_right
from collections.abc import Iterable

import numpy as np

from llamatab.errors import OptionError
from llamatab.processors import Ids, Rewind, Scores
from llamatab.processors.builtins.helpers import Forkable, check_count, check_texts, check_vocab
from llamatab.vocab import Vocab

MAX_TRIES = 64
STRAY_BYTES = bytes(range(128, 256)).decode("ascii", errors="surrogateescape")


class BanPattern(Forkable):
    """No text that matches the regular expression is shown.

    The stream runs `reach` characters behind the model. A longer match is still never completed,
    but only its last `reach` characters can be taken back.
    """

    def __init__(self, vocab: Vocab, pattern: str | re.Pattern[str], reach: int = 32) -> None:
        self.vocab = check_vocab(vocab)
        self.reach = check_count("reach", reach, least=0)
        try:
            self.pattern = re.compile(pattern)
            matches_nothing = self.pattern.search("")
        except (re.error, TypeError) as error:
            raise OptionError(f"{pattern!r:.60} is not a regular expression: {error}.") from None
        if matches_nothing:
            raise OptionError(f"{pattern!r:.60} matches the empty text. Use + in place of *.")
        self.reset()

    def reset(self) -> None:
        self.reply: list[int] = []
        self.data = b""
        self.starts: list[int] = []  # where each token begins in `data`
        self.settled = 0  # how many tokens may have been shown
        self.given: int | None = None  # characters of a prefix, which are not ours to judge
        self.failed: dict[int, list[int]] = {}  # by position, the tokens that led to a match

    @property
    def unsettled(self) -> int:
        return len(self.reply) - self.settled

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        if self.given is None:
            self.given = len(self.data.decode(errors="ignore"))
            self.settled = len(self.reply)
        scores[self.failed.get(len(self.reply), [])] = -np.inf
        return scores

    def accept(self, token: int) -> None:
        self.reply.append(token)
        self.starts.append(len(self.data))
        self.data += b"" if token in self.vocab.special else self.vocab.piece(token)
        if self.given is None:
            return
        text = self.data.decode(errors="surrogateescape")  # keeps half a character's bytes
        for match in self.pattern.finditer(text):
            if match.end() > self.given:
                position = min(self.token_at(text, match.start()), len(self.reply) - 1)
                failed = self.failed.setdefault(position, [])
                failed.append(self.reply[position])
                if len(failed) > MAX_TRIES:
                    raise OptionError(f"{MAX_TRIES} tries at one place all matched. Ban less.")
                raise Rewind(len(self.reply) - position)
        whole = text.rstrip(STRAY_BYTES)
        self.settled = self.token_at(text, self.earliest_start(whole))

    def rewind(self, count: int) -> None:
        keep = len(self.reply) - count
        self.data = self.data[: self.starts[keep]]
        del self.starts[keep:], self.reply[keep:]
        self.settled = min(self.settled, keep)
        self.failed = {place: tokens for place, tokens in self.failed.items() if place <= keep}

    def earliest_start(self, text: str) -> int:
        """Where a match could begin that more text completes."""
        return max(len(text) - self.reach, 0)

    def token_at(self, text: str, index: int) -> int:
        """The first unsettled token that holds `text[index]` or comes after it."""
        if index == len(text):
            return len(self.reply)
        offset = len(text[:index].encode(errors="surrogateescape"))
        return max(bisect_right(self.starts, offset) - 1, self.settled)


class BanPhrases(BanPattern):
    """None of `phrases` is shown, in any case. Only text that could begin one is held back."""

    def __init__(self, vocab: Vocab, phrases: str | Iterable[str]) -> None:
        phrases = check_texts("phrases", phrases)
        pattern = re.compile("|".join(map(re.escape, phrases)), re.IGNORECASE)
        super().__init__(vocab, pattern, reach=max(map(len, phrases)))
        self.openings = {each[:n].casefold() for each in phrases for n in range(len(each))}

    def earliest_start(self, text: str) -> int:
        places = range(super().earliest_start(text), len(text) + 1)
        return next(place for place in places if text[place:].casefold() in self.openings)
