"""Picked files as attachments. A picture or a sound is told by its bytes, not by its name."""

import binascii
import re
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import Any

from llamatab.conversation import Attachment
from llamatab.documents import File, readers
from llamatab.documents.files import OnStep, is_hidden, read_all
from llamatab.environment import here
from llamatab.errors import FormatError
from llamatab.formats.sizes import format_size
from llamatab.formats.text import PACKAGE, decode

from ..ui.page import read_file

MAX_MEDIA_BYTES = 25_000_000
MAX_CHARACTERS = 10_000_000

# What the engine's decoders read.
_MEDIA = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/bmp": rb"BM....\0\0\0\0",
    "audio/wav": rb"RIFF....WAVE",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/mpeg": rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}


def listed(picked: Iterable[Any]) -> list[File]:
    """The page's files, named by their paths if they came in a folder, but for its hidden ones."""
    named = ((getattr(file, "webkitRelativePath", "") or file.name, file) for file in picked)
    return [
        File(name, file.size, partial(_read, name, file))
        for name, file in named
        if not is_hidden(name.partition("/")[2])
    ]


async def _read(name: str, file: Any) -> bytes:
    try:
        return await read_file(file)
    except Exception as error:  # The browser's own, if the file has moved or is a folder.
        raise FormatError(f"{name} could not be opened. Choose it again.") from error


async def attachments(
    picked: list[File], on_problem: Callable[[str], object], on_progress: OnStep | None = None
) -> AsyncIterator[Attachment]:
    """Only documents are taken from a folder or a ZIP."""
    documents, length = [], 0
    for file in picked:
        try:
            media = await _media(file)
        except FormatError as error:
            on_problem(str(error))
        else:
            if media:
                yield media
            else:
                documents.append(file)
    async for document in read_all(documents, on_problem, on_progress):
        if (length := length + len(document.text)) > MAX_CHARACTERS:
            on_problem(
                f"{document.name} and any files after it were left out, as attachments can hold "
                f"{MAX_CHARACTERS:,} characters. A collection under Documents holds more."
            )
            return
        yield Attachment(
            kind="text", name=document.name, media_type=document.media_type, data=document.text
        )


async def _media(file: File) -> Attachment | None:
    readers.check_size(file.name, file.size)
    if "/" in file.name or isinstance(data := await file.read(), str):
        return None
    media_type = next((kind for kind, sign in _MEDIA.items() if re.match(sign, data, re.S)), None)
    if media_type is None:
        return None
    if len(data) > MAX_MEDIA_BYTES:
        raise FormatError(
            f"{file.name} is {format_size(len(data))}, and a picture or a sound can be "
            f"{format_size(MAX_MEDIA_BYTES)} at most. Attach a smaller file."
        )
    return Attachment(
        kind="image" if media_type.startswith("image/") else "audio",
        name=file.name,
        media_type=media_type,
        data=binascii.b2a_base64(data, newline=False).decode(),
    )


async def text_of(name: str, data: bytes) -> str:
    """For any file that a user picks and that should hold text."""
    await here().require(PACKAGE)
    if not (text := decode(data, name)).strip():
        raise FormatError(f"{name} is empty. Choose a file that holds some text.")
    return text
