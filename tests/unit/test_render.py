import io
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from app.core import files
from app.ui import markdown as render
from app.ui import wheels
from app.ui.markdown import parser
from llamatab.engines.protocol import Capabilities
from llamatab.errors import FormatError, UnsupportedError


class Markup(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def assert_inert(html):
    markup = Markup(html)
    assert not {"script", "img", "iframe", "style", "svg", "form", "input"} & set(markup.tags)
    for name, value in markup.attributes:
        assert not name.startswith(("on", "data-on")) and name not in ("style", "src", "id")
        assert name != "href" or value.lower().startswith(("http://", "https://", "mailto:"))


RISKY = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "[a](javascript:alert(1))",
    "[a](JaVa&#83;cript:alert(1))",
    "<javascript:alert(1)>",
    "[a](data:text/html,x)",
    "[a](//example.com)",
    "[a]()",
    "![a](https://example.com/a.png)",
    "[a][r]\n\n[r]: javascript:alert(1)",
    'https://example.com/"onclick="x',
    '```"><script>\n<script>\n```',
    r"$\text{<script>x</script>}$",
    r"$\href{javascript:alert(1)}{a}$",
    r"$\style{background:url(x)}{a}$",
    '<button data-on-click="[]">',
]


@pytest.mark.parametrize("text", RISKY)
def test_what_could_run_or_fetch_stays_text(text):
    html = render.markdown(text)
    assert_inert(html)
    assert Markup(html).text.strip()


def test_tables_code_and_links():
    markup = Markup(
        render.markdown("|a|b|\n|-:|-|\n|1|2|\n\n```py\nif x < 1: pass\n```\nSee http://a.b/c.")
    )
    assert {"table", "pre", "button"} <= set(markup.tags)
    assert {("class", "align-right"), ("class", "k"), ("href", "http://a.b/c")} <= set(
        markup.attributes
    )
    assert "if x < 1: pass" in markup.text


@pytest.mark.parametrize(
    "text", ["$x^2$", r"\(x^2\)", "$$x^2$$", "So:\n\\[\nx^2\n\\]", "$$\nx^2\n$$"]
)
def test_maths_becomes_mathml(text):
    assert "<msup><mi>x</mi><mn>2</mn></msup>" in render.markdown(text)


@pytest.mark.parametrize("text", ["It costs $5 or $10.", "`$x$`", r"$\left( x$"])
def test_prices_code_and_broken_maths_stay_as_written(text):
    markup = Markup(render.markdown(text))
    assert "math" not in markup.tags
    assert text.strip("`$") in markup.text


def test_text_shows_plainly_until_the_libraries_have_loaded(monkeypatch):
    monkeypatch.setattr(wheels, "ready", lambda name: False)
    assert render.markdown("**a** <b>") == '<p dir="auto">**a** &lt;b&gt;</p>\n'


PIECES = [
    "word",
    " ",
    "\n",
    "\n\n",
    "- ",
    "1",
    ". ",
    "# ",
    "> ",
    "```",
    "py",
    "|a|b|\n|-|-|\n",
    "**",
    "---",
    "    ",
    "$x$",
    "$$",
    "é",
]
documents = st.lists(st.sampled_from(PIECES), max_size=25)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(documents)
def test_streaming_and_the_plain_shortcut_agree_with_the_parser(pieces):
    stream, text = render.Stream(), ""
    for piece in [*pieces, "\n"]:
        text += piece
        tail = stream.feed(text)
    expected = parser.render(text)
    assert render.markdown(text) == expected
    assert Markup("".join(stream.closed) + tail).text.split() == Markup(expected).text.split()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES + RISKY) | st.text(max_size=4), max_size=8))
def test_any_text_renders_inert(pieces):
    assert_inert(render.markdown("".join(pieces)))


def test_a_stream_parses_only_its_last_block(monkeypatch):
    stream, text = render.Stream(), "A **long** paragraph.\n\n" * 500 + "The *end*\n"
    stream.feed(text)
    seen = []
    monkeypatch.setattr(parser, "render", lambda text, growing: seen.append(text))
    stream.feed(text + "more")
    assert seen == ["The *end*\nmore"]


def test_an_open_code_block_streams_without_the_parser(monkeypatch):
    stream, text = render.Stream(), "Here:\n\n```py\n"
    stream.feed(text)
    with monkeypatch.context() as patch:
        patch.setattr(parser, "_blocks", None)
        assert "<code>a &lt; 1\n\nb</code>" in stream.feed(text + "a < 1\n\nb")
    stream.feed(text + "a < 1\n\nb\n```\nDone\n")
    assert 'class="o"' in stream.closed[-1]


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
