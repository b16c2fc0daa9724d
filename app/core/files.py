"""A picked file as an attachment. Its kind comes from its bytes, not from its name."""

import binascii
import io
import json
import re

from llamatab.conversation import Attachment
from llamatab.engines.protocol import Capabilities
from llamatab.errors import FormatError, UnsupportedError

from ..ui import wheels

MAX_BYTES = 25_000_000
MAX_CHARACTERS = 1_000_000

# What the engine's decoders read.
_MEDIA = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/bmp": rb"BM....\0\0\0\0",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}


async def attachment(
    name: str, data: bytes, capabilities: Capabilities | None = None
) -> Attachment:
    """With a model's `capabilities`, refuses images and sounds that it cannot take."""
    check_size(name, len(data))
    for media_type, signature in _MEDIA.items():
        if re.match(signature, data, re.DOTALL):
            return _media(name, media_type, data, capabilities)
    if data.startswith(b"%PDF-"):
        await wheels.load("pypdf")
        media_type, text = "application/pdf", _pdf_text(name, data)
    else:
        media_type, text = "text/plain", _plain_text(name, data)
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
            f"{name} is {size / 1e6:,.0f} MB, and an attachment can be {MAX_BYTES // 10**6} MB at "
            "most. Attach a smaller file."
        )


def _media(
    name: str, media_type: str, data: bytes, capabilities: Capabilities | None
) -> Attachment:
    image = media_type.startswith("image/")
    if capabilities and not (capabilities.images if image else capabilities.audio):
        raise UnsupportedError(
            f"{name} is {'an image' if image else 'a sound'}, which this model cannot take. "
            "Choose a model that has a projector (mmproj) for it."
        )
    encoded = binascii.b2a_base64(data, newline=False).decode()
    return Attachment(
        kind="image" if image else "audio", name=name, media_type=media_type, data=encoded
    )


def _plain_text(name: str, data: bytes) -> str:
    try:
        # The one detector in the standard library: UTF-8, 16 and 32, with or without a BOM.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise FormatError(
            f"{name} cannot be attached. Attach text saved as UTF-8 or UTF-16, a PDF, "
            "a PNG, JPEG, GIF or BMP image, or a WAV or MP3 sound."
        )
    if not text.strip():
        raise FormatError(f"{name} is empty. Attach a file that holds some text.")
    return re.sub(r"\r\n?", "\n", text)


def _pdf_text(name: str, data: bytes) -> str:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    pages: list[str] = []
    try:
        for page in PdfReader(io.BytesIO(data)).pages:
            pages.append(page.extract_text().strip())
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
