"""A picked file as an attachment. Its kind comes from its bytes, not from its name."""

import asyncio
import binascii
import io
import re
import time
from collections.abc import Callable

from llamatab.conversation import Attachment
from llamatab.environment import here
from llamatab.errors import FormatError
from llamatab.formats.sizes import format_size
from llamatab.formats.text import PACKAGE, decode
from llamatab.formats.unicode import whole_characters

MAX_BYTES = 25_000_000
MAX_CHARACTERS = 1_000_000
_SECONDS_BETWEEN_REPORTS = 0.1

OnProgress = Callable[[int, int], object]
"""Hears how many pages of a PDF have been read, and of how many."""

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


async def attachment(
    name: str, data: bytes, *, on_progress: OnProgress | None = None
) -> Attachment:
    check_size(name, len(data))
    for media_type, signature in _MEDIA.items():
        if re.match(signature, data, re.DOTALL):
            return _media(name, media_type, data)
    if re.match(rb"(\xef\xbb\xbf)?\s*%PDF-", data):
        media_type, text = "application/pdf", await _pdf_text(name, data, on_progress)
    elif b"\0" in data and not data.startswith((b"\xff\xfe", b"\xfe\xff")):  # No UTF-16 either.
        raise FormatError(
            f"{name} cannot be attached. Attach text, a PDF, a PNG, JPEG, GIF or BMP image, "
            "or a WAV, MP3 or FLAC sound."
        )
    else:
        media_type, text = "text/plain", await text_of(name, data)
    if len(text) > MAX_CHARACTERS:
        raise FormatError(
            f"{name} holds over {MAX_CHARACTERS:,} characters, the limit for an attachment. "
            "Attach the part that matters."
        )
    return Attachment(kind="text", name=name, media_type=media_type, data=text)


def check_size(name: str, size: int) -> None:
    """Call it before reading a file, to refuse a huge one at once."""
    if size > MAX_BYTES:
        raise FormatError(
            f"{name} is {format_size(size)}, and an attachment can be {format_size(MAX_BYTES)} at "
            "most. Attach a smaller file."
        )


def _media(name: str, media_type: str, data: bytes) -> Attachment:
    encoded = binascii.b2a_base64(data, newline=False).decode()
    return Attachment(
        kind="image" if media_type.startswith("image/") else "audio",
        name=name,
        media_type=media_type,
        data=encoded,
    )


async def text_of(name: str, data: bytes) -> str:
    """For any file that a user picks and that should hold text."""
    await here().require(PACKAGE)
    if not (text := decode(data, name)).strip():
        raise FormatError(f"{name} is empty. Choose a file that holds some text.")
    return text


async def _pdf_text(name: str, data: bytes, on_progress: OnProgress | None) -> str:
    await here().require("pypdf")
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    pages: list[str] = []
    reported = -_SECONDS_BETWEEN_REPORTS
    try:
        source = PdfReader(io.BytesIO(data)).pages
        for page in source:
            if on_progress and time.monotonic() - reported >= _SECONDS_BETWEEN_REPORTS:
                on_progress(len(pages), len(source))
                await asyncio.sleep(0)  # Lets the page show it, and the user cancel.
                reported = time.monotonic()
            pages.append(whole_characters(page.extract_text().strip()))
            if sum(map(len, pages)) > MAX_CHARACTERS:
                break
    except (DependencyError, FileNotDecryptedError):
        raise FormatError(f"{name} is encrypted. Print it to a new PDF, and attach that.") from None
    except Exception as error:  # On a damaged file, pypdf raises built-in errors too.
        raise FormatError(f"{name} is a damaged PDF ({error}). Save it again.") from error
    if not any(pages):
        raise FormatError(
            f"{name} has no text, so it may be a scan. Run OCR on it, or attach it as images."
        )
    return "\n\n".join(filter(None, pages))
