"""Reading many files: a folder, a ZIP or a list. One that cannot be read costs only itself."""

import io
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from ..environment import here
from ..errors import FormatError, OptionError
from . import readers
from .passages import Document

MAX_FILES = 20_000
_NOT_DOCUMENTS = {"__MACOSX", "__pycache__", "node_modules", "Thumbs.db", "desktop.ini"}


class File(NamedTuple):
    """A file that is read when its turn comes."""

    name: str
    size: int
    read: Callable[[], Awaitable[bytes | str]]


class Step(NamedTuple):
    """The file in hand, and how much of the whole work is done."""

    name: str
    fraction: float

    def __str__(self) -> str:
        return f"{self.name} ({self.fraction:.0%})"


OnStep = Callable[[Step], object]


def is_hidden(path: str) -> bool:
    """Whether a file in a folder is one that programs leave there, such as .git/config."""
    return any(part.startswith((".", "~$")) or part in _NOT_DOCUMENTS for part in path.split("/"))


def in_folder(folder: str | Path) -> list[File]:
    """The files under a folder, named by their paths inside it."""
    if not (root := Path(folder)).is_dir():
        raise OptionError(f"{folder} is not a folder. Check the path.")

    async def read(path: Path) -> bytes:
        try:
            return path.read_bytes()
        except OSError as error:
            raise FormatError(f"{path} cannot be opened: {error.strerror}.") from error

    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*")}
    return [
        File(name, path.stat().st_size, partial(read, path))
        for name, path in sorted(paths.items())
        if not is_hidden(name) and path.is_file()
    ]


async def read_all(
    files: Sequence[File], on_problem: Callable[[str], object], on_progress: OnStep | None = None
) -> AsyncIterator[Document]:
    """The documents in these files. Those in a ZIP are named like "notes.zip/tides.md"."""
    report = on_progress or (lambda step: None)

    def on_page(name: str, start: float, share: float, done: int, total: int) -> None:
        report(Step(name, start + share * done / total))

    async def walk(
        listed: Sequence[File], start: float, share: float, *, unpack: bool
    ) -> AsyncIterator[Document]:
        if len(listed) > MAX_FILES:
            raise FormatError(
                f"These are {len(listed):,} files, and the limit is {MAX_FILES:,}. Choose fewer."
            )
        for place, file in enumerate(listed):
            part = share / len(listed)
            at = start + place * part

            report(Step(file.name, at))
            await here().give_way()
            try:
                readers.check_size(file.name, file.size)
                if not readers.is_archive(data := await file.read()):
                    pages = partial(on_page, file.name, at, part)
                    yield await readers.read(file.name, data, on_progress=pages)
                elif unpack and isinstance(data, bytes):
                    async for document in walk(_in_zip(file.name, data), at, part, unpack=False):
                        yield document
                else:
                    raise FormatError(f"{file.name} is a ZIP in a ZIP. Add it by itself.")
            except FormatError as error:
                on_problem(str(error))

    async for document in walk(files, 0, 1, unpack=True):
        yield document


def _in_zip(name: str, data: bytes) -> list[File]:
    archive = ZipFile(io.BytesIO(data))

    async def read(member: ZipInfo) -> bytes:
        try:
            return archive.read(member)
        except (BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError):
            raise FormatError(
                f"{name}/{member.filename} is damaged or encrypted. Unpack the ZIP, and add that."
            ) from None

    paths = {m.filename.replace("\\", "/").removeprefix("./"): m for m in archive.infolist()}
    files = [
        File(f"{name}/{path}", member.file_size, partial(read, member))
        for path, member in paths.items()
        if not (path.endswith("/") or is_hidden(path))
    ]
    if not files:
        raise FormatError(f"{name} holds no files.")
    return files
