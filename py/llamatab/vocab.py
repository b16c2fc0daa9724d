"""A model's vocabulary, readable without waiting, so that processors can use it."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator, Sequence
from typing import Self, overload

from .errors import OptionError


class Vocab(Sequence[str]):
    """`vocab[token]` is the token's text as it would appear in a reply.

    A token that holds part of a character reads as U+FFFD; `piece` gives its exact bytes.
    """

    def __init__(
        self, pieces: Sequence[bytes], *, ends: Iterable[int] = (), special: Iterable[int] = ()
    ) -> None:
        self.pieces = pieces
        self.ends = frozenset(ends)
        """The tokens that end a reply."""
        self.special = frozenset(special) | self.ends
        """Control tokens, such as a chat template's markers."""

    def __deepcopy__(self, _: object) -> Self:
        """It never changes, so the forks of a processor share it."""
        return self

    def __len__(self) -> int:
        return len(self.pieces)

    def __iter__(self) -> Iterator[str]:
        return (piece.decode(errors="replace") for piece in self.pieces)

    @overload
    def __getitem__(self, token: int) -> str: ...
    @overload
    def __getitem__(self, token: slice) -> list[str]: ...
    def __getitem__(self, token: int | slice) -> str | list[str]:
        if isinstance(token, slice):
            return [piece.decode(errors="replace") for piece in self.pieces[token]]
        return self.pieces[token].decode(errors="replace")

    def piece(self, token: int) -> bytes:
        return self.pieces[token]

    def controls_in(self, texts: Iterable[str]) -> set[int]:
        """The control tokens that these texts spell out, other than those that end a reply."""
        spelled = [text.encode() for text in texts]
        pieces = ((token, self.pieces[token]) for token in self.special - self.ends if spelled)
        return {token for token, piece in pieces if piece and any(piece in s for s in spelled)}

    def check(self, tokens: Iterable[int]) -> list[int]:
        """Return `tokens` as plain ints, refusing any that the model does not have."""
        if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
            raise OptionError(f"Expected a list of token ids, not {tokens!r:.60}.")
        checked = []
        for token in tokens:
            whole = hasattr(token, "__index__") and not isinstance(token, bool)
            if not whole or not 0 <= token < len(self):
                raise OptionError(
                    f"{token!r:.60} is not a token id: this model's ids run from 0 to "
                    f"{len(self) - 1}. Get ids from model.tokenize()."
                )
            checked.append(int(token))
        return checked

    def decode(self, tokens: Iterable[int], *, special: bool = True) -> str:
        """Join tokens into text. With `special=False`, control tokens are left out."""
        kept = (token for token in self.check(tokens) if special or token not in self.special)
        return b"".join(self.pieces[token] for token in kept).decode(errors="replace")

    def texts(self, tokens: Iterable[int]) -> list[str]:
        """What each token adds to the text: nothing, until a character's last byte arrives."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return [decoder.decode(self.pieces[token]) for token in tokens]
