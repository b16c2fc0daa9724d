"""Fill-in-the-middle prompts, for `suffix`."""

from collections.abc import Mapping, Sequence

from ...errors import UnsupportedError
from ...vocab import Vocab

# The header's keys for each marker, then how the model families that set none spell it.
_MARKERS = (
    (("fim_pre", "prefix"), ("<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<PRE>")),
    (("fim_suf", "suffix"), ("<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<SUF>")),
    (("fim_mid", "middle"), ("<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<MID>")),
)


def infill_prompt(
    before: Sequence[int], after: Sequence[int], vocab: Vocab, metadata: Mapping[str, object]
) -> list[int]:
    prefix, suffix, middle = (_marker(*names, vocab, metadata) for names in _MARKERS)
    return [prefix, *before, suffix, *after, middle]


def _marker(
    keys: Sequence[str], spellings: Sequence[str], vocab: Vocab, metadata: Mapping[str, object]
) -> int:
    for key in keys:
        if isinstance(token := metadata.get(f"tokenizer.ggml.{key}_token_id"), int):
            return token
    for spelling in spellings:
        if spelling.encode() in vocab.pieces:
            return vocab.pieces.index(spelling.encode())
    raise UnsupportedError(
        f"suffix needs a model trained to fill in the middle, and this one has no {spellings[0]} "
        "token. Leave suffix out, or load a code model."
    )
