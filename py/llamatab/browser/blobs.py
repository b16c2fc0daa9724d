"""Large files in and out of Python a piece at a time, so that the heap never holds one whole."""

import io
from collections.abc import AsyncIterable
from typing import IO, Any

import js
from pyodide.ffi import JsException, to_js

from ..errors import StorageError

_PIECE = 1 << 20


class _BlobReader(io.RawIOBase):
    def __init__(self, blob: Any) -> None:
        self._blob = blob
        self._size = int(blob.size)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._blob.slice(self._position, self._position + len(buffer))
        try:
            data = js.FileReaderSync.new().readAsArrayBuffer(piece).to_bytes()
        except JsException as error:
            raise StorageError(
                "The file could not be read. It may have moved or changed: choose it again."
            ) from error
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_blob(blob: Any) -> IO[bytes]:
    """A JavaScript `Blob` or `File` as a binary file. Works in workers only."""
    return io.BufferedReader(_BlobReader(blob), _PIECE)


async def collect_blob(pieces: AsyncIterable[bytes]) -> Any:
    return js.Blob.new(to_js([js.Blob.new(to_js([piece])) async for piece in pieces]))
