"""Just enough of the WebAssembly binary format to read and rewrite a module's sections."""

from collections.abc import Iterable
from enum import IntEnum

HEADER = b"\0asm\x01\0\0\0"
PAGE = 1 << 16
# The most that WebAssembly's JavaScript interface allows, by the width of an address.
LARGEST_MEMORY = {32: 4 << 30, 64: 16 << 30}


class RelinkError(Exception):
    """The binary is not the one that the plug-in was written for."""


class Section(IntEnum):
    CUSTOM = 0
    TYPE = 1
    IMPORT = 2
    FUNCTION = 3
    TABLE = 4
    GLOBAL = 6
    EXPORT = 7
    ELEMENT = 9
    CODE = 10
    DATA = 11


class Kind(IntEnum):
    """What an import or an export is."""

    FUNCTION = 0
    TABLE = 1
    MEMORY = 2
    GLOBAL = 3
    TAG = 4


class Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    @property
    def done(self) -> bool:
        return self.position == len(self._data)

    def take(self, count: int) -> bytes:
        if self.position + count > len(self._data):
            raise RelinkError("The WebAssembly file is truncated. Install the package again.")
        self.position += count
        return self._data[self.position - count : self.position]

    def rest(self) -> bytes:
        return self.take(len(self._data) - self.position)

    def byte(self) -> int:
        return self.take(1)[0]

    def unsigned(self) -> int:
        value = shift = 0
        while (byte := self.byte()) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def sized(self) -> bytes:
        return self.take(self.unsigned())

    def limits(self) -> tuple[int, int, int | None]:
        """Flags, minimum and maximum of a table or a memory."""
        flags = self.byte()
        return flags, self.unsigned(), self.unsigned() if flags & 1 else None


def unsigned(value: int) -> bytes:
    """LEB128."""
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def signed(value: int) -> bytes:
    """Signed LEB128 of a value that is not negative."""
    encoded = unsigned(value)
    return encoded[:-1] + bytes([encoded[-1] | 0x80, 0]) if encoded[-1] & 0x40 else encoded


def sized(data: bytes) -> bytes:
    return unsigned(len(data)) + data


def vector(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return unsigned(len(listed)) + b"".join(listed)


def extended(encoded_vector: bytes, items: list[bytes]) -> bytes:
    reader = Reader(encoded_vector)
    return unsigned(reader.unsigned() + len(items)) + reader.rest() + b"".join(items)


def read_sections(module: bytes) -> list[tuple[int, bytes]]:
    if not module.startswith(HEADER):
        raise RelinkError("The file is not a WebAssembly module. Install the package again.")
    reader = Reader(module[len(HEADER) :])
    sections = []
    while not reader.done:
        sections.append((reader.byte(), reader.sized()))
    return sections


def write_sections(sections: Iterable[tuple[int, bytes]]) -> bytes:
    return HEADER + b"".join(bytes([kind]) + sized(body) for kind, body in sections)
