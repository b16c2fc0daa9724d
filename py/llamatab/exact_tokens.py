"""Tokens that spell a text exactly.

A SentencePiece tokenizer puts a space before a text, and another after each control token, because
that is how its model saw texts begin. Such tokens are wrong for the middle of a text.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from .errors import UnsupportedError
from .vocab import Vocab

# The text is tokenized behind this private-use character, which no token joins to another.
_SHIELD = "\uf8f0"


async def exact_tokens(
    text: str, tokenize: Callable[[str], Awaitable[list[int]]], vocab: Vocab
) -> list[int]:
    rest, tokens = text.encode(), await tokenize(text)
    if b"".join(map(vocab.piece, tokens)) == rest:
        return tokens
    shield, tokens = len(await tokenize(_SHIELD)), []
    while rest:
        found = (await tokenize(_SHIELD + rest.decode()))[shield:]
        right = _right_start(found, rest, vocab) or _as_bytes(rest.decode()[0], vocab)
        tokens += right
        rest = rest[sum(len(vocab.piece(token)) for token in right) :]
    return tokens


def _right_start(tokens: list[int], text: bytes, vocab: Vocab) -> list[int]:
    """The first of `tokens`, as far as they spell the start of `text`."""
    offset = 0
    for count, token in enumerate(tokens):
        if not text.startswith(vocab.piece(token), offset):
            # The space that was added may have passed for one of the text's own.
            while count > 1 and vocab.piece(tokens[count - 1]).isspace():
                count -= 1
            return tokens[:count]
        offset += len(vocab.piece(token))
    return tokens if offset else []


def _as_bytes(character: str, vocab: Vocab) -> list[int]:
    try:
        return [vocab.pieces.index(bytes([byte])) for byte in character.encode()]
    except ValueError:
        raise UnsupportedError(
            f"This model's tokenizer cannot spell {character!r} exactly. Leave exact=True out."
        ) from None
