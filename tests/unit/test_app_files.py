import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core import files
from llamatab.documents import File, readers
from llamatab.errors import FormatError
from llamatab.formats.text import decode
from tests.support.document_files import pdf


async def attachment(name, data, on_progress=None):
    async def read():
        return data

    problems = []
    reading = files.attachments([File(name, len(data), read)], problems.append, on_progress)
    attached = [each async for each in reading]
    if problems:
        raise FormatError(*problems)
    return attached[0]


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
        attached = await attachment("a.csv", text.replace("\n", "\r\n").encode(encoding))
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
    monkeypatch.setattr(readers, "_SECONDS_BETWEEN_REPORTS", 0)
    heard = []

    def read():
        return attachment("a", pdf("a", "b", "c"), lambda step: heard.append(str(step)))

    assert (await read()).to_part()["text"] == "File: a\n\na\n\nb\n\nc\n\n"
    assert heard == ["a (0%)", "a (0%)", "a (33%)", "a (67%)"]
    reading = asyncio.ensure_future(read())
    await asyncio.sleep(0)
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading


async def test_a_flac_file_is_a_sound():
    attached = await attachment("a", b"fLaC\0\0\0\x22")
    assert attached.to_part()["input_audio"]["format"] == "flac"


async def test_a_pdf_attaches_as_its_text():
    assert (await attachment("a.bin", pdf("Hello PDF"))).data == "Hello PDF\f"


async def test_images_and_sounds_are_told_by_their_content():
    image = await attachment("a.jpg", b"\x89PNG\r\n")
    assert image.to_part()["image_url"]["url"] == "data:image/png;base64,iVBORw0K"
    sound = b"RIFF\0\0\0\0WAVE"
    assert (await attachment("a", sound)).to_part()["input_audio"]["format"] == "wav"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"", "empty"),
        (lambda: b"PK\3\4\0\0\xff", "unknown kind"),
        (lambda: "Привет, мир. Это файл.".encode("cp1251"), "save it as UTF-8"),
        (lambda: "你好，世界。這是一個測試檔案。".encode("big5"), "save it as UTF-8"),
        (lambda: b"x" * 10_000_001, "10,000,000 characters"),
        (lambda: b"GIF89a" + bytes(25_000_000), "25.0 MB at most"),
        (pdf, "OCR"),
        (lambda: pdf("x")[:90], "damaged"),
        (lambda: pdf("x", password="secret"), "encrypted"),
    ],
)
async def test_files_that_cannot_be_attached_say_why(make, words):
    with pytest.raises(FormatError, match=words):
        await attachment("file", make())
