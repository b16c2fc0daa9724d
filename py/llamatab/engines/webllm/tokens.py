"""An MLC model's vocabulary, as the bytes that each token adds to a reply."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...vocab import Vocab
from ..protocol import Json

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# Byte-level BPE spells the bytes that do not print as the characters from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = {0x100 + index: byte for index, byte in enumerate(_UNPRINTABLE)}


def build_vocab(names: Sequence[str], added: Sequence[Json], config: Json) -> Vocab:
    """`names` are the tokenizer's spellings, and `added` the tokens that its file adds."""
    method = (config.get("tokenizer_info") or {}).get("token_postproc_method")
    method = method or config.get("token_table_postproc_method")
    byte_level = method == "byte_level" if method else "Ġthe" in names
    size = config["vocab_size"]
    pieces = [(_from_byte_level if byte_level else _from_sentencepiece)(n) for n in names[:size]]
    pieces += [b""] * (size - len(pieces))  # The output matrix is often padded.
    added = [token for token in added if token["id"] < size]
    for token in added:
        if byte_level or token["special"]:
            pieces[token["id"]] = token["content"].encode()
    special = {token["id"] for token in added if token["special"]}
    template = config["conv_template"]
    stops = {text.encode() for text in template.get("stop_str", ())}
    ends = {token for token in special if pieces[token] in stops}
    return Vocab(pieces, ends=ends | {*template.get("stop_token_ids", ())}, special=special)


def _from_byte_level(name: str) -> bytes:
    try:
        return name.translate(_TO_LATIN_1).encode("latin-1")
    except UnicodeEncodeError:
        return name.encode()


def _from_sentencepiece(name: str) -> bytes:
    if match := _BYTE_TOKEN.fullmatch(name):
        return bytes.fromhex(match[1])
    return name.replace("▁", " ").encode()
