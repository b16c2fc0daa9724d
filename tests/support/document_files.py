"""Small real files of each kind that llamatab reads."""

import io
import textwrap
import zipfile
from html import escape

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

FACTS = {
    "Tides": "The Moon raises two bulges of water, so a coast sees two high tides a day.",
    "Lighthouse": "The lighthouse keeper is Ingrid Marlowe. She lights the lamp at dusk.",
    "Ferry": "A ferry ticket costs 14 crowns, and bicycles travel free.",
}


def pdf(*pages, password=None):
    """Each page is a text in Windows-1252, which is broken into lines."""
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font["/Encoding"] = "/WinAnsiEncoding"
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages or [""]:
        page = writer.add_blank_page(595, 842)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        lines = [line for part in text.split("\n") for line in textwrap.wrap(part, 105)]
        shown = " ".join(f"<{line.encode('cp1252', 'replace').hex()}> Tj T*" for line in lines)
        content = DecodedStreamObject()
        content.set_data(f"BT /F 10 Tf 13 TL 40 800 Td {shown} ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def markdown(sections):
    return "\n\n".join(f"# {title}\n\n{text}" for title, text in sections.items())


def html(sections):
    body = "".join(f"<h1>{escape(title)}</h1><p>{escape(text)}" for title, text in sections.items())
    head = "<title>Tab</title><style>p { color: red }</style><script>let unseen</script>"
    return f"<!doctype html><html><head>{head}</head><body><nav>Menu</nav>{body}</body></html>"


def docx(sections):
    heading = '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>'
    body = "".join(
        f"<w:p>{style}<w:r><w:t>{escape(words)}</w:t></w:r></w:p>"
        for title, text in sections.items()
        for style, words in [(heading, title), ("", text)]
    )
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
    return zipped({"word/document.xml": document})


def epub(sections):
    """The chapters lie in the archive backwards, so only the spine gives their order."""
    numbers = range(len(sections))
    items = "".join(f'<item id="c{n}" href="text/part%20{n}.xhtml"/>' for n in numbers)
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    chapters = {
        f"book/text/part {n}.xhtml": '<?xml version="1.0"?>' + html({title: text})
        for n, (title, text) in reversed(list(enumerate(sections.items())))
    }
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:'
            'container"><rootfiles><rootfile full-path="book/all.opf"/></rootfiles></container>',
            "book/all.opf": '<package xmlns="http://www.idpf.org/2007/opf">'
            f"<manifest>{items}</manifest><spine>{spine}</spine></package>",
            **chapters,
        }
    )


def every_kind():
    """`FACTS` in one file of each kind."""
    return {
        "port.pdf": pdf(*FACTS.values()),
        "port.docx": docx(FACTS),
        "port.epub": epub(FACTS),
        "PORT.HTM": html(FACTS).encode("utf-16"),
        "port.md": markdown(FACTS).replace("\n", "\r\n").encode("utf-8-sig"),
    }
