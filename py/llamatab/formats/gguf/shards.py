"""GGUF shards as `llama-gguf-split` names and lays them out."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from llamatab.errors import ModelError
from llamatab.formats.gguf.header import MAGIC, Header, Tensor, aligned

_SHARD_NAME = re.compile(r"(.*)-(\d{5})-of-(\d{5})(\.gguf)", re.IGNORECASE)
MAX_SHARDS = 1000
_UINT16, _INT32 = 2, 5


@dataclass(frozen=True)
class Span:
    """The bytes `start:stop` of the input file numbered `file`."""

    file: int
    start: int
    stop: int


Piece = bytes | Span


def length(pieces: Sequence[Piece]) -> int:
    # Span has no __len__, because len() stops at 2 GiB in a 32-bit Python.
    return sum(p.stop - p.start if isinstance(p, Span) else len(p) for p in pieces)


def stem(file_name: str) -> str:
    """The model's name: the file's, without its shard number and `.gguf`. Never empty."""
    match = _SHARD_NAME.fullmatch(file_name)
    return (match[1] if match else re.sub(r"(?i)\.gguf$", "", file_name)) or "model"


def shard_names(model: str, count: int) -> list[str]:
    if count == 1:
        return [f"{model}.gguf"]
    return [f"{model}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]


def siblings(path: str) -> list[str]:
    """All shards of the model that `path` belongs to, in order."""
    match = _SHARD_NAME.fullmatch(path)
    if not match:
        return [path]
    count = int(match[3])
    if not 1 <= int(match[2]) <= count <= MAX_SHARDS:
        raise ModelError(
            f"{path} is named as shard {int(match[2])} of {count}. "
            f"Shards count from 1, and a model has at most {MAX_SHARDS}. Check the name."
        )
    return [f"{match[1]}-{number:05}-of-{match[3]}{match[4]}" for number in range(1, count + 1)]


def check_set(names: Sequence[str], headers: Sequence[Header]) -> None:
    """Raise ModelError unless these are all the shards of one model, in order."""
    for index, (name, header) in enumerate(zip(names, headers, strict=True)):
        number, count = header.number("split.no") + 1, header.shard_count
        if (number, count) != (index + 1, len(names)):
            raise ModelError(
                f"{name} is shard {number} of {count}, but stands as file {index + 1} of "
                f"{len(names)}. Give all the shards, named like {shard_names('model', count)[0]}."
            )
    found = sum(len(header.tensors) for header in headers)
    for name, header in zip(names, headers, strict=True):
        if (promised := header.number("split.tensors.count", found)) != found:
            raise ModelError(
                f"{name} belongs to a model of {promised} tensors, but these shards hold {found}. "
                "Use shards that were split together."
            )


def split(headers: Sequence[Header], max_size: int) -> list[list[Piece]]:
    """Lay out a model as new shards, each a list of pieces to join. No weights are read.

    A shard exceeds `max_size` only if one tensor, or the metadata, does so alone.
    """
    first = headers[0]
    keys = {
        key: Span(0, span.start, span.stop)
        for key, span in first.spans.items()
        if not key.startswith("split.")
    }
    first_keys = list(keys.values())
    later_keys = [span for key, span in keys.items() if key == "general.alignment"]

    def overhead(own_keys: list[Span]) -> int:
        return length(_shard([], own_keys, (0, 0, 0), first.alignment)) + first.alignment

    groups: list[list[tuple[Tensor, Span]]] = [[]]
    used = overhead(first_keys)
    for file, header in enumerate(headers):
        for tensor in header.tensors:
            cost = len(_describe(tensor, 0)) + aligned(tensor.size, first.alignment)
            if groups[-1] and used + cost > max_size:
                groups.append([])
                used = overhead(later_keys)
            start = header.data_start + tensor.offset
            groups[-1].append((tensor, Span(file, start, start + tensor.size)))
            used += cost
    total = sum(map(len, groups))
    return [
        _shard(group, later_keys if n else first_keys, (n, len(groups), total), first.alignment)
        for n, group in enumerate(groups)
    ]


def _shard(
    tensors: list[tuple[Tensor, Span]],
    keys: list[Span],
    numbers: tuple[int, int, int],
    alignment: int,
) -> list[Piece]:
    number, count, tensor_total = numbers
    head: list[Piece] = [
        MAGIC + struct.pack("<IQQ", 3, len(tensors), len(keys) + 3),
        *keys,
        _string(b"split.no") + struct.pack("<IH", _UINT16, number),
        _string(b"split.count") + struct.pack("<IH", _UINT16, count),
        _string(b"split.tensors.count") + struct.pack("<Ii", _INT32, tensor_total),
    ]
    data: list[Piece] = []
    offset = 0
    for tensor, span in tensors:
        head.append(_describe(tensor, offset))
        data += [span, bytes(-tensor.size % alignment)]
        offset += aligned(tensor.size, alignment)
    padding = bytes(-length(head) % alignment)
    return [piece for piece in (*head, padding, *data) if piece]


def _describe(tensor: Tensor, offset: int) -> bytes:
    rank = len(tensor.shape)
    return _string(tensor.name) + struct.pack(
        f"<I{rank}QIQ", rank, *tensor.shape, tensor.type, offset
    )


def _string(text: bytes) -> bytes:
    return struct.pack("<Q", len(text)) + text
