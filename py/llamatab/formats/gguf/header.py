"""Reads a GGUF header from a file, a Blob or Range requests, in bounded time and memory.

The parser is a generator that yields the byte ranges it wants, so one body of code serves
synchronous and asynchronous readers. It holds one window of the file at a time.
"""

import math
import struct
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from llamatab.errors import ModelError
from llamatab.formats.gguf.ggml_types import TENSOR_TYPES
from llamatab.formats.sizes import format_size

MAGIC = b"GGUF"
DEFAULT_ALIGNMENT = 32
MAX_KEYS = 4096
MAX_TENSORS = 16_384
MAX_ARRAY_STRINGS = 1_500_000  # a vocabulary of 262,144 and its merges make about 800,000
MAX_HEADER_BYTES = 128 << 20
MAX_KEPT_TEXT = 4 << 20  # text past this, such as an embedded tokenizer.json, is skipped
_MAX_NAME_BYTES = 512
_MAX_SHORT_ARRAY = 1024
_FIRST_WINDOW, _LAST_WINDOW = 64 << 10, 2 << 20

_STRING, _ARRAY = 8, 9
_NUMBER_CODES = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_SIGNATURES = {
    b"<": "a web page",
    b"version https://git-lfs": "a Git LFS pointer",
    b"PK\x03\x04": "a ZIP archive or a PyTorch checkpoint",
    b"\x1f\x8b": "a gzip archive",
    b"{": "JSON text",
    b"lmgg": "a model in the old GGML format",
    b"tjgg": "a model in the old GGML format",
}

Scalar = str | int | float | bool
T = TypeVar("T")
Steps = Generator[tuple[int, int], bytes, T]


@dataclass(frozen=True)
class Array:
    """An array in the metadata. Only short arrays of numbers keep their `values`."""

    count: int
    values: tuple[float, ...] = ()


@dataclass(frozen=True)
class Tensor:
    name: bytes
    shape: tuple[int, ...]
    type: int
    offset: int  # from Header.data_start
    size: int


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Scalar | Array]
    spans: dict[str, range]  # where each key and its value lie in the file
    tensors: tuple[Tensor, ...]
    alignment: int
    data_start: int
    needed_size: int  # the least length of a whole file

    def number(self, key: str, default: int = 0) -> int:
        value = self.metadata.get(key)
        return value if isinstance(value, int) else default

    def text(self, key: str) -> str | None:
        value = self.metadata.get(key)
        return value if isinstance(value, str) else None

    @property
    def shard_count(self) -> int:
        return max(self.number("split.count"), 1)

    @property
    def kind(self) -> Literal["model", "projector", "lora"]:
        if self.text("general.type") == "adapter":
            return "lora"
        return "projector" if self.text("general.architecture") == "clip" else "model"


def read_header(name: str, size: int, read: Callable[[int, int], bytes]) -> Header:
    """Parse the header of a file of `size` bytes. `read(start, stop)` returns those bytes.

    Raises ModelError if the file is not GGUF, is damaged, or is shorter than its tensors need.
    """
    steps = _Parser(name, size).header()
    try:
        wanted = next(steps)
        while True:
            wanted = steps.send(read(*wanted))
    except StopIteration as finished:
        header: Header = finished.value
        return header


async def fetch_header(
    name: str, size: int, read: Callable[[int, int], Awaitable[bytes]]
) -> Header:
    """`read_header` for an asynchronous reader."""
    steps = _Parser(name, size).header()
    try:
        wanted = next(steps)
        while True:
            wanted = steps.send(await read(*wanted))
    except StopIteration as finished:
        header: Header = finished.value
        return header


def check_magic(name: str, start: bytes) -> None:
    """Raise ModelError, saying what the file seems to be, unless it starts as GGUF does."""
    if start.startswith(MAGIC):
        return
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    guess = next((what for mark, what in _SIGNATURES.items() if text.startswith(mark)), None)
    if start[8:10] == b'{"':
        guess = "a safetensors file"
    if not start:
        guess = "empty"
    found = f"it is {guess}" if guess else f"it starts with {start[:4]!r}"
    raise ModelError(f"{name} is not a GGUF file: {found}. Give a .gguf file or a link to one.")


def aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


class _Parser:
    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self._size = size
        self._position = 0
        self._window = b""
        self._window_start = 0
        self._window_size = _FIRST_WINDOW
        self._strings_left = MAX_ARRAY_STRINGS
        self._text_left = MAX_KEPT_TEXT
        self._numbers_left = 64 * _MAX_SHORT_ARRAY

    def header(self) -> Steps[Header]:
        check_magic(self._name, (yield from self._bytes(min(64, self._size))))
        self._position = len(MAGIC)
        version, tensor_count, key_count = yield from self._unpack("<IQQ")
        self._check_version(version)
        self._limit("metadata keys", key_count, MAX_KEYS)
        self._limit("tensors", tensor_count, MAX_TENSORS)
        metadata, spans = yield from self._metadata(key_count)
        alignment = metadata.get("general.alignment", DEFAULT_ALIGNMENT)
        if type(alignment) is not int or alignment < 1 or alignment & (alignment - 1):
            raise self._damaged("its alignment is not a power of two")
        tensors = []
        for _ in range(tensor_count):
            tensors.append((yield from self._tensor()))
        data_start = aligned(self._position, alignment)
        needed = max((data_start + t.offset + t.size for t in tensors), default=self._position)
        if needed > self._size:
            raise self._truncated(needed)
        return Header(metadata, spans, tuple(tensors), alignment, data_start, needed)

    def _check_version(self, version: int) -> None:
        if version in (2 << 24, 3 << 24):
            raise ModelError(
                f"{self._name} is a big-endian GGUF file, and browsers are little-endian. "
                "Use the ordinary build of this model."
            )
        if version not in (2, 3):
            raise ModelError(
                f"{self._name} is GGUF version {version}; versions 2 and 3 can be read. "
                "Convert the model again with llama.cpp."
            )

    def _metadata(self, count: int) -> Steps[tuple[dict[str, Scalar | Array], dict[str, range]]]:
        metadata: dict[str, Scalar | Array] = {}
        spans: dict[str, range] = {}
        for _ in range(count):
            start = self._position
            key = (yield from self._identifier()).decode(errors="replace")
            if key in spans:
                raise self._damaged(f"the key {key!r} appears twice")
            value = yield from self._value()
            if value is not None:
                metadata[key] = value
            spans[key] = range(start, self._position)
        return metadata, spans

    def _value(self) -> Steps[Scalar | Array | None]:
        (kind,) = yield from self._unpack("<I")
        if kind == _ARRAY:
            return (yield from self._array())
        if kind != _STRING:
            number: float = (yield from self._unpack("<" + self._number_code(kind)))[0]
            return number
        (length,) = yield from self._unpack("<Q")
        if length > self._text_left:
            self._advance(length)
            return None
        self._text_left -= length
        return (yield from self._bytes(length)).decode(errors="replace")

    def _array(self) -> Steps[Array]:
        kind, count = yield from self._unpack("<IQ")
        if kind == _ARRAY:
            raise self._damaged("it holds nested arrays, which llama.cpp does not load")
        if kind == _STRING:
            self._limit("strings in an array", count, self._strings_left)
            self._strings_left -= count
            yield from self._skip_strings(count)
            return Array(count)
        code = self._number_code(kind)
        if count <= min(_MAX_SHORT_ARRAY, self._numbers_left):
            self._numbers_left -= count
            return Array(count, (yield from self._unpack(f"<{count}{code}")))
        self._advance(count * struct.calcsize(code))
        return Array(count)

    def _skip_strings(self, count: int) -> Steps[None]:
        # The vocabulary passes through the inner loop, so it touches only local names.
        length_at = struct.Struct("<Q").unpack_from
        while count:
            yield from self._load(8)
            window, last = self._window, len(self._window) - 8
            at = first = self._position - self._window_start
            while count and at <= last:
                at += 8 + length_at(window, at)[0]
                count -= 1
            self._advance(at - first)

    def _tensor(self) -> Steps[Tensor]:
        name = yield from self._identifier()
        (rank,) = yield from self._unpack("<I")
        self._limit("dimensions in a tensor", rank, 4)
        *shape, kind, offset = yield from self._unpack(f"<{rank}QIQ")
        if kind not in TENSOR_TYPES:
            raise ModelError(
                f"{self._name} holds tensors of type {kind}, which this version cannot read. "
                "Use another quantisation, such as Q4_K_M or Q8_0."
            )
        _, block, block_bytes = TENSOR_TYPES[kind]
        if (shape[0] if shape else 1) % block:
            raise self._damaged(f"a tensor's rows are not whole blocks of {block}")
        return Tensor(name, tuple(shape), kind, offset, math.prod(shape) // block * block_bytes)

    def _identifier(self) -> Steps[bytes]:
        (length,) = yield from self._unpack("<Q")
        self._limit("bytes in a name", length, _MAX_NAME_BYTES)
        return (yield from self._bytes(length))

    def _number_code(self, kind: int) -> str:
        if kind not in _NUMBER_CODES:
            raise self._damaged(f"it holds a value of unknown type {kind}")
        return _NUMBER_CODES[kind]

    def _unpack(self, layout: str) -> Steps[tuple[Any, ...]]:
        return struct.unpack(layout, (yield from self._bytes(struct.calcsize(layout))))

    def _bytes(self, count: int) -> Steps[bytes]:
        yield from self._load(count)
        start = self._position - self._window_start
        self._position += count
        return self._window[start : start + count]

    def _load(self, count: int) -> Steps[None]:
        """Make the window hold the next `count` bytes."""
        if self._position + count <= self._window_start + len(self._window):
            return
        self._check_end(self._position + count)
        stop = min(self._position + max(count, self._window_size), self._size)
        self._window_size = min(self._window_size * 4, _LAST_WINDOW)
        self._window_start = self._position
        self._window = yield self._position, stop
        if len(self._window) < count:
            self._size = self._position + len(self._window)
            raise self._truncated(self._position + count)

    def _advance(self, count: int) -> None:
        self._position += count
        self._check_end(self._position)

    def _check_end(self, end: int) -> None:
        self._limit("bytes of header", end, MAX_HEADER_BYTES)
        if end > self._size:
            raise self._truncated(end)

    def _limit(self, what: str, count: int, limit: int) -> None:
        if count > limit:
            raise self._damaged(f"it claims {count:,} {what}, and the limit is {limit:,}")

    def _damaged(self, why: str) -> ModelError:
        return ModelError(f"{self._name} is a damaged GGUF file: {why}. Get a fresh copy.")

    def _truncated(self, needed: int) -> ModelError:
        return ModelError(
            f"{self._name} is truncated: it has {format_size(self._size)}, and at least "
            f"{format_size(needed - self._size)} more is missing. Get a complete copy."
        )
