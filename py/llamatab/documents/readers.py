"""A file's bytes as a `Document`. The kind of a binary file comes from its bytes, not its name."""

import io
import posixpath
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile

from ..environment import here
from ..errors import FormatError
from ..formats import text as plain
from ..formats.sizes import format_size
from ..formats.unicode import whole_characters
from .passages import MARKDOWN, PAGE_END, TABLE, Document

MAX_BYTES = 200_000_000
MAX_CHARACTERS = 20_000_000
KINDS = "PDF, DOCX, EPUB, HTML, Markdown, CSV, code or plain text"
_SECONDS_BETWEEN_REPORTS = 0.1

OnProgress = Callable[[int, int], object]
"""Hears how many pages or chapters have been read, and of how many."""

# Always both: Beautiful Soup looks for html5lib only as it is first imported.
_FOR_HTML = ("markdownify", "html5lib")
_DOCX, _EPUB = "word/document.xml", "META-INF/container.xml"
# These mark a ZIP that is one program's document, such as a spreadsheet, and no folder of files.
_PACKAGED = {_DOCX, _EPUB, "[Content_Types].xml", "mimetype"}
_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)\b", re.IGNORECASE)
_TEXT_TYPES = {".md": MARKDOWN, ".markdown": MARKDOWN, ".mdx": MARKDOWN, ".txt": MARKDOWN}
_TEXT_TYPES |= {"": MARKDOWN, ".rst": MARKDOWN, ".csv": TABLE, ".tsv": TABLE}


async def read(name: str, data: bytes | str, *, on_progress: OnProgress | None = None) -> Document:
    """Raises a `FormatError` that names the file."""
    check_size(name, len(data))
    pace = _Pace(on_progress)
    if isinstance(data, str):
        text, media_type = await _from_text(name, data.replace("\r\n", "\n"))
    elif re.match(rb"(\xef\xbb\xbf)?\s*%PDF-", data):
        text, media_type = await _pdf(name, data, pace), "application/pdf"
    elif _DOCX in (members := _members(data)):
        text, media_type = await _docx(name, data), MARKDOWN
    elif _EPUB in members:
        text, media_type = await _epub(name, data, pace), MARKDOWN
    elif b"\0" in data and not data.startswith((b"\xff\xfe", b"\xfe\xff")):  # No UTF-16 either.
        raise FormatError(f"{name} is damaged, locked or of an unknown kind. Save it as {KINDS}.")
    else:
        await here().require(plain.PACKAGE)
        text, media_type = await _from_text(name, plain.decode(data, name))
    if not text.strip():
        raise FormatError(f"{name} is empty. Choose a file that holds some text.")
    _check_length(name, len(text))
    return Document(name, whole_characters(text), media_type)


def is_archive(data: bytes | str) -> bool:
    """Whether it is a ZIP of files, and not a document that is stored as a ZIP."""
    members = set() if isinstance(data, str) else _members(data)
    return bool(members) and not members & _PACKAGED


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise FormatError(
            f"{name} is {format_size(size)}, and a document can be {format_size(MAX_BYTES)} at "
            "most. Split it into smaller files."
        )


def _check_length(name: str, length: int) -> None:
    if length > MAX_CHARACTERS:
        raise FormatError(
            f"{name} holds over {MAX_CHARACTERS:,} characters, the limit for a document. "
            "Split it into smaller files."
        )


class _Pace:
    def __init__(self, on_progress: OnProgress | None) -> None:
        self._on_progress = on_progress
        self._reported = -_SECONDS_BETWEEN_REPORTS

    async def at(self, done: int, total: int) -> None:
        if time.monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS:
            if self._on_progress:
                self._on_progress(done, total)
            await here().give_way()
            self._reported = time.monotonic()


@contextmanager
def _reading(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except Exception as error:  # On a damaged file, each library raises built-in errors too.
        raise FormatError(f"{name} is a damaged {kind} ({error!s:.200}). Save it again.") from error


def _members(data: bytes) -> set[str]:
    try:
        return set(ZipFile(io.BytesIO(data)).namelist()) if data.startswith(b"PK") else set()
    except (BadZipFile, ValueError, NotImplementedError):
        return set()


def _opened(name: str, data: bytes) -> ZipFile:
    archive = ZipFile(io.BytesIO(data))
    check_size(f"{name}, unpacked,", sum(member.file_size for member in archive.infolist()))
    return archive


async def _from_text(name: str, text: str) -> tuple[str, str]:
    suffix = posixpath.splitext(name)[1].lower()
    if suffix in (".html", ".htm", ".xhtml") or (not suffix and _HTML.match(text)):
        await here().require(*_FOR_HTML)
        with _reading(name, "web page"):
            # HTML may leave out end tags, which only a browser's rules supply. XHTML may not.
            words = _markdown(text, "html.parser" if suffix == ".xhtml" else "html5lib")
            # A page without words is a program, and then its source is what there is to read.
            return (words, MARKDOWN) if words else (text, "text/plain")
    return text, _TEXT_TYPES.get(suffix, "text/plain")


def _markdown(html: str, parser: str = "html.parser") -> str:
    from bs4 import BeautifulSoup
    from bs4.element import PreformattedString
    from markdownify import MarkdownConverter

    with warnings.catch_warnings(action="ignore"):  # It remarks on XHTML.
        page = BeautifulSoup(html, parser)
    for unseen in page(["title", "script", "style", "svg", "nav", "noscript", "template"]):
        unseen.decompose()
    for remark in [each for each in page.descendants if isinstance(each, PreformattedString)]:
        remark.extract()  # Comments and declarations.
    converter = MarkdownConverter(
        heading_style="atx",
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return re.sub(r"\n\s*\n", "\n\n", converter.convert_soup(page)).strip()


async def _docx(name: str, data: bytes) -> str:
    await here().require("mammoth", *_FOR_HTML)
    import mammoth

    with _reading(name, "Word document"), _opened(name, data):
        html = mammoth.convert_to_html(
            io.BytesIO(data), convert_image=lambda image: [], style_map="p.Title => h1:fresh"
        )
        return _markdown(html.value)


async def _epub(name: str, data: bytes, pace: _Pace) -> str:
    await here().require(*_FOR_HTML, plain.PACKAGE)
    from xml.etree.ElementTree import fromstring

    chapters: list[str] = []
    with _reading(name, "EPUB"), _opened(name, data) as book:
        listing = fromstring(book.read(_EPUB)).findall(".//{*}rootfile")[0].attrib["full-path"]
        package = fromstring(book.read(listing))
        addresses = {item.get("id"): item.attrib["href"] for item in package.findall(".//{*}item")}
        spine = [addresses[each.get("idref")] for each in package.findall(".//{*}itemref")]
        if "META-INF/rights.xml" in book.namelist():
            raise FormatError(f"{name} is locked by its seller. Use a copy without DRM.")
        for address in spine:
            await pace.at(len(chapters), len(spine))
            path = posixpath.normpath(posixpath.join(posixpath.dirname(listing), unquote(address)))
            chapters.append(_markdown(plain.decode(book.read(path), name)))
    return "\n\n".join(filter(None, chapters))


async def _pdf(name: str, data: bytes, pace: _Pace) -> str:
    await here().require("pypdf")
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    pages: list[str] = []
    length = 0
    with _reading(name, "PDF"):
        try:
            for page in (source := PdfReader(io.BytesIO(data)).pages):
                await pace.at(len(pages), len(source))
                pages.append(page.extract_text().replace(PAGE_END, "\n").strip())
                _check_length(name, length := length + len(pages[-1]))
        except (DependencyError, FileNotDecryptedError):
            raise FormatError(
                f"{name} is encrypted. Print it to a new PDF, and use that."
            ) from None
    if not any(pages):
        raise FormatError(f"{name} has no text, so it may be a scan. Run OCR on it first.")
    return "".join(page + PAGE_END for page in pages)
