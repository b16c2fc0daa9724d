import io

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from app.core import files
from llamatab.engines.protocol import Capabilities
from llamatab.errors import FormatError, UnsupportedError


def pdf(words="", password=None):
    writer = PdfWriter()
    page = writer.add_blank_page(200, 200)
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    fonts = DictionaryObject({NameObject("/F"): font})
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    content = DecodedStreamObject()
    content.set_data(f"BT /F 12 Tf 20 100 Td ({words}) Tj ET".encode())
    page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_text_files_attach_however_they_were_saved(encoding):
    attached = await files.attachment("a.txt", "Grüße\r\n日本".encode(encoding))
    assert (attached.kind, attached.data) == ("text", "Grüße\n日本")


async def test_a_pdf_attaches_as_its_text():
    assert (await files.attachment("a.bin", pdf("Hello PDF"))).data == "Hello PDF"


async def test_images_and_sounds_attach_only_where_the_model_takes_them():
    sees = Capabilities(options=frozenset(), images=True)
    image = await files.attachment("a.jpg", b"\x89PNG\r\n", sees)
    assert image.to_part()["image_url"]["url"] == "data:image/png;base64,iVBORw0K"
    sound = b"RIFF\0\0\0\0WAVE"
    assert (await files.attachment("a", sound)).to_part()["input_audio"]["format"] == "wav"
    with pytest.raises(UnsupportedError, match="a sound"):
        await files.attachment("a", sound, sees)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"", "empty"),
        (lambda: b"PK\3\4\0\0\xff", "cannot be attached"),
        (lambda: "café".encode("cp1252"), "UTF-8"),
        (lambda: b"x" * 1_000_001, "1,000,000 characters"),
        (lambda: bytes(25_000_001), "25 MB at most"),
        (pdf, "OCR"),
        (lambda: pdf("x")[:90], "damaged"),
        (lambda: pdf("x", password="secret"), "encrypted"),
    ],
)
async def test_files_that_cannot_be_attached_say_why(make, words):
    with pytest.raises(FormatError, match=words):
        await files.attachment("file", make())
