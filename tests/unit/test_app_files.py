import asyncio
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from app.core import files
from llamatab.errors import FormatError
from llamatab.formats.text import decode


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


WESTERN = [
    "café",
    "name;price\nCafé crème;3,50 €\nThé;2,00 €\n",
    "Name,City\nJosé,São Paulo\nSøren,Århus\nMüller,Köln\n",
    "It’s a “test” – really…",
    "It’s fine, and so’s the éléphant",
    "price\n£5\n£7\n",
    "25°C, ½ cup, 5 m²",
    "a,b\n" + "1,2\n" * 5000 + "René,è\n",
]
JAPANESE = [
    "id,city\n" + "1,Paris is a city\n" * 900 + "2,日本\n",
    "日本語",
    "名前,年齢\n田中,30\n",
    "①髙橋さんは東京に住んでいます。",
    "id,ﾌﾘｶﾞﾅ,名前\n1,ﾀﾅｶ,田中\n",
]
ODD = ["Ã©", "\x1b[31mred\x1b[0m é", "┌─┬─┐\n│a│b│", '<meta charset="iso-8859-1">é', "😀"]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", WESTERN),
        ("cp932", JAPANESE),
        *((name, WESTERN + JAPANESE + ODD) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
    ],
)
async def test_text_files_attach_however_they_were_saved(encoding, texts):
    for text in texts:
        attached = await files.attachment("a.csv", text.replace("\n", "\r\n").encode(encoding))
        assert (attached.kind, attached.data) == ("text", text)


@pytest.mark.parametrize("encoding", ["latin-1", "koi8-r", "cp1250", "utf-8"])
def test_a_file_that_names_its_encoding_is_read_in_it(encoding):
    text = f"# coding: {encoding}\n# " + b"\xf1\xe8".decode(encoding, "replace")
    assert decode(text.encode(encoding), "a.py") == text


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_valid_utf_8_is_never_taken_for_another_encoding(text):
    assert decode(text.encode(), "a.txt") == text


async def test_reading_a_pdf_reports_its_pages_and_can_be_cancelled(monkeypatch):
    monkeypatch.setattr(files, "_SECONDS_BETWEEN_REPORTS", 0)
    writer, heard = PdfWriter(), []
    for word in "abc":
        writer.append(io.BytesIO(pdf(word)))
    writer.write(file := io.BytesIO())

    def read():
        return files.attachment("a", file.getvalue(), on_progress=lambda *at: heard.append(at))

    assert ((await read()).data, heard) == ("a\n\nb\n\nc", [(0, 3), (1, 3), (2, 3)])
    reading = asyncio.ensure_future(read())
    await asyncio.sleep(0)
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading


async def test_a_flac_file_is_a_sound():
    attached = await files.attachment("a", b"fLaC\0\0\0\x22")
    assert attached.to_part()["input_audio"]["format"] == "flac"


async def test_a_pdf_attaches_as_its_text():
    assert (await files.attachment("a.bin", pdf("Hello PDF"))).data == "Hello PDF"


async def test_images_and_sounds_are_told_by_their_content():
    image = await files.attachment("a.jpg", b"\x89PNG\r\n")
    assert image.to_part()["image_url"]["url"] == "data:image/png;base64,iVBORw0K"
    sound = b"RIFF\0\0\0\0WAVE"
    assert (await files.attachment("a", sound)).to_part()["input_audio"]["format"] == "wav"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"", "empty"),
        (lambda: b"PK\3\4\0\0\xff", "cannot be attached"),
        (lambda: "Привет, мир. Это файл.".encode("cp1251"), "save it as UTF-8"),
        (lambda: "你好，世界。這是一個測試檔案。".encode("big5"), "save it as UTF-8"),
        (lambda: b"x" * 1_000_001, "1,000,000 characters"),
        (lambda: bytes(25_000_001), "25.0 MB at most"),
        (pdf, "OCR"),
        (lambda: pdf("x")[:90], "damaged"),
        (lambda: pdf("x", password="secret"), "encrypted"),
    ],
)
async def test_files_that_cannot_be_attached_say_why(make, words):
    with pytest.raises(FormatError, match=words):
        await files.attachment("file", make())
